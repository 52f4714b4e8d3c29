"""Plugins that keep a job's pods together or apart."""
