"""Room that is kept for the first jobs in line, and who may use it meanwhile."""
