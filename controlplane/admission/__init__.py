"""Defaults and refusals for Volcano's kinds: the same for the API server's webhooks, the sandbox and services."""

from controlplane.admission.review import Admission, Operation

__all__ = ["Admission", "Operation"]
