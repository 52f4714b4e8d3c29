"""The controller of job queueing: watches in, writes out. `scheduler.queueing` decides."""
