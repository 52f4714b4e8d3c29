"""Plugins that keep running pods from being evicted."""
