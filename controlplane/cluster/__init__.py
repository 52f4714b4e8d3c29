"""The cluster port, its Kubernetes adapter, and the cache that watches fill."""
