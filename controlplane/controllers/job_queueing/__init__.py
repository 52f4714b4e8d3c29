"""The controller of job queueing: watches in, writes out. `scheduler.job_queueing` decides."""
