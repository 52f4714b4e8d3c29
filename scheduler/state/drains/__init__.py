"""Drains in flight, as nodes and PodGroups record them."""
