"""Plugins that divide the cluster among queues, namespaces and jobs."""
