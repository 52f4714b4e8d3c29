"""A throwaway Kubernetes control plane on loopback, and the scheduler under test beside it."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from api import Api, ApiError

RIG = Path(__file__).resolve().parent
CONTROLLERS = (
    "job,deployment,replicaset,statefulset,garbagecollector,namespace,ttl-after-finished,disruption,"
    "persistentvolume-binder,pv-protection,pvc-protection,resourcequota,resource-claim-controller"
)
#: Off unless asked for, since they count on controllers and kubelets that make each start slower or are not here.
SKIPPED_ADMISSION = "ServiceAccount,TaintNodesByCondition"


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it before its server starts."""
    while True:
        port = 10000 + secrets.randbelow(22000)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


def until(check: Callable[[], object], seconds: float, what: str) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, ApiError):
            if check():
                return
        time.sleep(0.1)
    raise TimeoutError(f"{what}: not within {seconds:.0f} s")


def usage(group: int) -> tuple[float, float]:
    """CPU seconds and resident MiB of a process group."""
    ticks = pages = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(fields[2]) == group:
            ticks, pages = ticks + int(fields[11]) + int(fields[12]), pages + int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20


class Cluster:
    """etcd and kube-apiserver, with the target's CRDs installed. Use it in a `with` block."""

    def __init__(
        self,
        target: str,
        config: str | None = None,
        discovery: str = "",
        keep: bool = False,
        flags: Sequence[str] = (),
        default_admission: bool = False,
    ) -> None:
        self.target = RIG / "targets" / target if "/" not in target else Path(target).resolve()
        self.keep, self.default_admission = keep, default_admission
        self._flags = flags if default_admission else [f"--disable-admission-plugins={SKIPPED_ADMISSION}", *flags]
        self.work = Path(tempfile.mkdtemp(prefix="rig-"))
        self.scheduler: subprocess.Popen[bytes] | None = None
        self._processes: list[subprocess.Popen[bytes]] = []
        is_builtin = config == "builtin"  # Pumice then gets no config file; a peer gets the rig's
        (self.work / "scheduler.conf").write_text(
            config if config and not is_builtin else (RIG / "default.conf").read_text()
        )
        (self.work / "controller.conf").write_text(discovery or "networkTopologyDiscovery: []\n")
        search = os.pathsep.join(filter(None, [os.environ.get("KUBE_BIN"), os.environ["PATH"]]))
        self.env = {
            **os.environ,
            "PATH": search,
            "RIG": str(RIG),
            "WORK": str(self.work),
            "KUBECONFIG": str(self.work / "kubeconfig"),
            "SCHEDULER_CONF": str(self.work / "scheduler.conf"),
            "BUILTIN_CONF": "1" if is_builtin else "",
            "CONTROLLER_CONF": str(self.work / "controller.conf"),
            "PORT": str(free_port()),
            "WEBHOOK_PORT": str(free_port()),
        }
        for program in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl"):
            if not shutil.which(program, path=search):
                sys.exit(f"{program} is not on PATH or in $KUBE_BIN; see the rig's README.md")

    def __enter__(self) -> Cluster:
        try:
            self._start_api_server()
            setup = self._spawn("setup", [str(self.target), "setup"])
            if setup.wait(120):
                raise RuntimeError(f"the target's setup failed:\n{self.log('setup')}")
            self.await_crds()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            self._kill(process)
        if not self.keep:
            shutil.rmtree(self.work, ignore_errors=True)

    def await_crds(self) -> None:
        until(self._serves_every_crd, 120, "the CRDs")

    def start_controllers(self) -> None:
        controllers = CONTROLLERS + ",serviceaccount" * self.default_admission
        flags = ["--leader-elect=false", "--secure-port=0", f"--controllers={controllers}"]
        self._spawn("controllers", ["kube-controller-manager", f"--kubeconfig={self.env['KUBECONFIG']}", *flags])

    def start_scheduler(self) -> None:
        (self.work / "ready").unlink(missing_ok=True)
        self.scheduler = self._spawn("scheduler", [str(self.target), "run"])

    def await_scheduler(self) -> None:
        def ready() -> bool:
            if self.scheduler is None or self.scheduler.poll() is not None:
                raise RuntimeError(f"the target exited:\n{self.log('scheduler')}")
            return (self.work / "ready").exists()

        until(ready, 90, "the target's start")

    def kill_scheduler(self) -> None:
        if self.scheduler:
            self._kill(self.scheduler)

    def log(self, name: str) -> str:
        return (self.work / f"{name}.log").read_text(errors="replace")[-1500:]

    def _serves_every_crd(self) -> bool:
        self.api.discover()
        specs = [crd["spec"] for crd in self.api.list("CustomResourceDefinition")]
        return all(self.api.kinds(s["names"]["kind"], f"{s['group']}/{s['versions'][0]['name']}") for s in specs)

    def _spawn(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        with (self.work / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self._processes.append(process)
        return process

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self._processes.remove(process)

    def _start_api_server(self) -> None:
        work, token = self.work, secrets.token_hex(16)
        etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
        cert, key = work / "tls.crt", work / "tls.key"
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=127.0.0.1"]
            + ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-keyout", str(key), "-out", str(cert)],
            check=True,
            capture_output=True,
        )
        (work / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(cert)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "admin"}}],
        }
        (work / "kubeconfig").write_text(json.dumps(kubeconfig))
        self._spawn(
            "etcd",
            ["etcd", f"--data-dir={work}/etcd", "--unsafe-no-fsync", f"--initial-cluster=default={peer}"]
            + [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
            + [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"],
        )
        self._spawn(
            "apiserver",
            ["kube-apiserver", f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--secure-port={port}"]
            + ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
            + [f"--tls-cert-file={cert}", f"--tls-private-key-file={key}", f"--token-auth-file={work}/tokens.csv"]
            + [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
            + ["--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/16"]
            + ["--authorization-mode=RBAC", *self._flags],
        )
        self.api = Api(port, token, str(cert))
        until(lambda: self.api.call("GET", "/readyz") == "ok", 90, "the API server's start")
        until(lambda: self.api.call("GET", "/api/v1/namespaces/default"), 30, "the default namespace")
