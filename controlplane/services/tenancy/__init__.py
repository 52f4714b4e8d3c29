"""Tenants, their people and their quotas."""
