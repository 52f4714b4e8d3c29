"""Jobs, and why they wait."""
