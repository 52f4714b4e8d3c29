"""Writes on each workload who made it."""
