"""The kinds that pick nodes."""
