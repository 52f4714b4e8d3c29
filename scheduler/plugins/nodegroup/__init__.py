"""Ties queues to groups of nodes."""
