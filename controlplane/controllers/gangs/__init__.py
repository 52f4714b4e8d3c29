"""One PodGroup for a JobSet or a TrainJob, and one for each replica of a LeaderWorkerSet."""
