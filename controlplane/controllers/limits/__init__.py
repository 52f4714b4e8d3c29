"""Ends each attempt at its time limit."""
