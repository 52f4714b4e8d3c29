"""Kept room, and the turns that waiting earns."""
