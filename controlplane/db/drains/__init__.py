"""The lasting history of drains. Those in flight are recorded in the cluster, and mirrored with their jobs."""
