"""Statuses and events, written behind the binds."""
