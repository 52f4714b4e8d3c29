"""A real API server on loopback, with Pumice's CRDs and no nodes."""

import json
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from controlplane.cluster.crds import crd_manifests, is_custom
from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.port import ClusterError
from scheduler.manifests.kinds import CRD, KINDS, NAMESPACE
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually


class ApiServer:
    """A context manager. `kubeconfig` is an admin's, and `cluster` is a KubernetesCluster made from it.

    With `controllers`, kube-controller-manager collects garbage and empties deleted namespaces.
    Its certificate is for `addresses` as well as loopback. `flags` go to kube-apiserver.
    """

    def __init__(self, *, controllers=False, addresses=(), **flags):
        self._controllers, self._addresses = controllers, addresses
        # Both wait for controllers that do not run here.
        self._flags = {"disable_admission_plugins": "ServiceAccount,TaintNodesByCondition", **flags}
        self._processes = {}
        self._cleanup = ExitStack()

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pumice-api-")))
            self.kubeconfig = self.folder / "kubeconfig"
            self._start()
            self.cluster = self._cleanup.enter_context(closing(KubernetesCluster(self.kubeconfig)))
            self._await(lambda: self.cluster.get(NAMESPACE, "", "default"))
            self._await(lambda: self.cluster.get(NAMESPACE, "", "kube-system"))
            for manifest in crd_manifests():
                self.cluster.create(CRD, manifest)
            self._await(lambda: [self.cluster.list(kind) for kind in KINDS if is_custom(kind)])
            if self._controllers:
                self.start_controllers()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start_controllers(self, controllers="garbage-collector-controller,namespace-controller", **flags):
        """Does nothing if they run already. `flags` go to kube-controller-manager."""
        if "kube-controller-manager" not in self._processes:
            self._spawn(
                "kube-controller-manager",
                kubeconfig=self.kubeconfig,
                controllers=controllers,
                leader_elect="false",
                secure_port=0,
                **flags,
            )

    @contextmanager
    def killed(self):
        """kube-apiserver is dead within the block, and answers again after it. etcd stays."""
        dead = self._processes["kube-apiserver"]
        dead.kill()
        dead.wait()
        yield
        self._run("kube-apiserver", dead.args)
        self._await(lambda: self.cluster.get(NAMESPACE, "", "default"))

    def _start(self):
        folder, token, port = self.folder, secrets.token_hex(16), free_port()
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        certificate, key = self_signed(folder, "server", addresses=self._addresses)
        self.client_certificate, self.client_key = self_signed(folder, "client", "CN=tester,O=system:masters")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
        write_kubeconfig(self.kubeconfig, self.server, {"token": token})
        self._spawn(
            "etcd",
            data_dir=folder / "etcd",
            unsafe_no_fsync="true",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            heartbeat_interval=10,
            election_timeout=100,
        )
        self._spawn(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",
            tls_cert_file=certificate,
            tls_private_key_file=key,
            client_ca_file=self.client_certificate,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=certificate,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.96.0.0/16",
            **self._flags,
        )

    def _spawn(self, program, **flags):
        command = [find_tool(program), *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
        self._run(program, command)

    def _run(self, program, command):
        with (self.folder / f"{program}.log").open("wb") as log:
            process = self._processes[program] = subprocess.Popen(command, stdout=log, stderr=log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _await(self, call):
        def answered():
            for program, process in self._processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{program} exited:\n{(self.folder / f'{program}.log').read_text()[-2000:]}")
            try:
                return call()
            except ClusterError as error:
                raise AssertionError(error) from None

        eventually(answered, timeout=90)


def write_kubeconfig(file, cluster, user):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    file.write_text(json.dumps(config))
    return file


def self_signed(folder, name, subject="CN=127.0.0.1", issuer=None, addresses=()):
    """The files of a certificate for loopback, a root unless it names an `issuer`, and of its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    who, now = x509.Name.from_rfc4514_string(subject), datetime.now(UTC)
    names = [x509.IPAddress(ip_address(each)) for each in ("127.0.0.1", *addresses)]
    certificate = (
        x509.CertificateBuilder(
            x509.Name.from_rfc4514_string(issuer or subject), who, key.public_key(), x509.random_serial_number()
        )
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=2))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    files = folder / f"{name}.crt", folder / f"{name}.key"
    files[0].write_bytes(certificate.public_bytes(Encoding.PEM))
    files[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    return files
