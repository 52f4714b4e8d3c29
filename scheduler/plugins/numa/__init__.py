"""NUMA: which CPUs a kubelet with the static policy can still give to a pod."""
