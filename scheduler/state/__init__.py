"""The cluster as the engine knows it. An event costs time for that object alone."""
