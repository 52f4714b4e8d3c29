"""The tree of queues, with its sums and limits."""
