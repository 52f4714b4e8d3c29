"""Drains: clearing a whole network domain for a hero job."""
