"""The PodGroups of operators' jobs: those that Pumice makes, and those that the operators write."""
