"""Job queueing, as Kube Queue does it: a job stays suspended, with no pods, until its quota has room."""
