"""Carries out a plan's drain steps."""
