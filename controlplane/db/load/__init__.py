"""Measured GPU use."""
