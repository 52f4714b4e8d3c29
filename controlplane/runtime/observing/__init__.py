"""Moving from Volcano and back: observing beside it, checking a cluster, and releasing it."""
