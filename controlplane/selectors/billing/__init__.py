"""Past usage, and what it cost."""
