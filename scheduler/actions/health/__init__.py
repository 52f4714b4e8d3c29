"""No GPU stays held by a gang that cannot run. `allocate` sees to it, under every config that keeps gangs whole."""
