"""Snapshots of the cluster, and the answers that any process computes from them."""
