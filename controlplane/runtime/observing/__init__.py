"""Shows and explains a cluster that Volcano runs, and writes nothing to it."""
