"""Runs sessions: once, in a live loop, or until nothing changes."""
