"""The pages for tenants and for those who manage them."""
