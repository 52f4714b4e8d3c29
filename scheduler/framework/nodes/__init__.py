"""Ranks nodes for a shape, as array work."""
