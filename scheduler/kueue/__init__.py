"""Kueue's objects as the engine reads them, so that its drains serve Kueue's heroes."""
