"""Polls measured load for the engine, and measured GPU use for the pages."""
