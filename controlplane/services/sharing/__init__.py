"""Queues and NamespaceQueues."""
