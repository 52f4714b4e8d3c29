"""HyperNodes, and the domains that they make of the nodes."""
