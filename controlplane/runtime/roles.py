"""What a worker can be asked to do. Each role has a Lease of its own."""

SCHEDULER = "scheduler"
CONTROLLERS = "controllers"
HYPERNODES = "hypernodes"
ROLES = (SCHEDULER, CONTROLLERS, HYPERNODES)
