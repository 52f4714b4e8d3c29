"""Act and remember: the cluster port, controllers, the runtime, the database and the API."""
