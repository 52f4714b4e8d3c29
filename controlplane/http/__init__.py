"""Calls to outside servers, and the plain routes that need no Django."""
