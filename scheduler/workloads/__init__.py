"""What a workload is made of, and whether it could ever run. Shared by controllers, admission and the engine."""
