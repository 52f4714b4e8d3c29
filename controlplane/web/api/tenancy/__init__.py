"""The routes for tenants, their people and their quotas."""
