"""Carries out a plan's bindings and evictions."""
