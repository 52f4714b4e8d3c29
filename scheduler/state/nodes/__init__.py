"""Nodes and their labels, as arrays."""
