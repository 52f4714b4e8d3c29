"""Lays out what selectors give, for the templates."""
