"""Signed webhooks that tell a tenant of its jobs: noticed from the mirror, kept in an outbox, sent by the worker."""
