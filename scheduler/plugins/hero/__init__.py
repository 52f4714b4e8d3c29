"""Which jobs may have a domain drained."""
