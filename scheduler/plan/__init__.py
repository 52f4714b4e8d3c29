"""What a session decides, and what the engine reports."""
