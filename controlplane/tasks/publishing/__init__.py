"""Writes what the worker sees to the database, off the bind path."""
