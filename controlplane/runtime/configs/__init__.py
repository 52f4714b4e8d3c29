"""Configs that are reloaded while the worker runs."""
