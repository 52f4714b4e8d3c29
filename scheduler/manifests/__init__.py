"""Kubernetes and Volcano objects as small, immutable, typed structs."""
