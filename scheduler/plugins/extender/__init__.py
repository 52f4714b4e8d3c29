"""Volcano's `extender` plugin: an HTTP service takes part in each decision."""
