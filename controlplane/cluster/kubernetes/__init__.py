"""The cluster port on a real API server."""

from controlplane.cluster.kubernetes.adapter import KubernetesCluster

__all__ = ["KubernetesCluster"]
