"""Where an observing Pumice would have decided otherwise than Volcano."""
