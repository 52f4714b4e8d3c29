"""How many GPUs a placing strands: judged by the mix of pods that the cluster has."""
