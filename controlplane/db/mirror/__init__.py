"""Copies of the cluster's objects in the database, for pages, the admin and REST. They can be rebuilt at will."""
