"""Finding nodes for pods, as array work."""
