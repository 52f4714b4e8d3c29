"""An embedded cluster behind the port, for `pumice up` and for tests."""

from controlplane.sandbox.accountant import SandboxAccountant
from controlplane.sandbox.jobs import SandboxJobController
from controlplane.sandbox.kubelet import EXIT_CODE, RUNTIME, SHUTDOWN, SandboxKubelet
from controlplane.sandbox.nodes import DEAD, FAULT, REJECTING, UNREACHABLE, SandboxNodeController
from controlplane.sandbox.server import Sandbox

#: What kube-controller-manager would do. Whoever starts Pumice's controllers on a sandbox starts these too.
STAND_INS = (SandboxAccountant, SandboxJobController, SandboxNodeController)

__all__ = [
    "DEAD",
    "EXIT_CODE",
    "FAULT",
    "REJECTING",
    "RUNTIME",
    "SHUTDOWN",
    "STAND_INS",
    "UNREACHABLE",
    "Sandbox",
    "SandboxKubelet",
]
