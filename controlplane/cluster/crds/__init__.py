"""Volcano's CustomResourceDefinitions, generated from Pumice's own structs."""

from controlplane.cluster.crds.definitions import crd_manifests, is_custom

__all__ = ["crd_manifests", "is_custom"]
