"""Controllers for nodes that have died or fallen sick."""
