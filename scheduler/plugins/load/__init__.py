"""Measured load, and the nodes that are lent for part of each day."""
