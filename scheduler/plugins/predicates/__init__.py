"""Kubernetes' placement rules, each as array work over all nodes."""
