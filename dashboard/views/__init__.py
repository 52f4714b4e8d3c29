"""Thin views: each reads through selectors, writes through services, and renders."""
