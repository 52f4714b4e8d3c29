"""Queues, and the room that they have."""
