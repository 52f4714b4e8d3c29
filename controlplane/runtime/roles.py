"""What a worker can be asked to do. Each role has a Lease of its own."""

SCHEDULER = "scheduler"
CONTROLLERS = "controllers"
HYPERNODES = "hypernodes"
KUEUE_DRAINS = "kueue-drains"
#: Those of a worker that is given none.
ROLES = (SCHEDULER, CONTROLLERS, HYPERNODES)
ALL_ROLES = (*ROLES, KUEUE_DRAINS)
