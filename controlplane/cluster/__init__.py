"""The cluster port, its two adapters, and the cache that watches fill."""
