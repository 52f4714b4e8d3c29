"""Backs up what only the database knows, and restores it."""
