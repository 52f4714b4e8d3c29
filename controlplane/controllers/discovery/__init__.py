"""Makes HyperNodes from what node labels or a fabric manager say of the network."""
