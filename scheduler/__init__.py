"""Decide: manifests and state in, a plan out. No Django, I/O or clock."""
