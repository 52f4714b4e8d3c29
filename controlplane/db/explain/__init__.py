"""The snapshot of the cluster, from which any process answers questions."""
