"""Plugins that rank nodes by how full they would be."""
