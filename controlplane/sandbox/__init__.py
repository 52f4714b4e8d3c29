"""An embedded cluster behind the port, for `pumice up` and for tests."""

from controlplane.sandbox.kubelet import EXIT_CODE, RUNTIME, SHUTDOWN, SandboxKubelet
from controlplane.sandbox.server import Admission, Sandbox

__all__ = ["EXIT_CODE", "RUNTIME", "SHUTDOWN", "Admission", "Sandbox", "SandboxKubelet"]
