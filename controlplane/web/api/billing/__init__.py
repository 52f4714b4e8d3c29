"""The routes for usage, prices and fairshare."""
