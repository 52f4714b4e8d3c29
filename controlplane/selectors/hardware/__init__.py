"""Nodes, their GPUs and the network."""
