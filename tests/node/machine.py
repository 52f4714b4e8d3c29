"""A cluster whose control plane is on loopback, and whose one node is a guest under QEMU."""

import hashlib
import http.client
import io
import json
import os
import shutil
import subprocess
import tarfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from scheduler.manifests import kinds
from tests.support.apiserver import ApiServer, write_kubeconfig
from tests.support.kube_scheduler import kube_scheduler
from tests.support.processes import Process
from tests.support.services import Postgres, redis_server
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("NODE_CACHE") or Path.home() / ".cache/pumice/node")
#: Where the guest finds this machine's servers, each at its usual port.
OUTSIDE = "10.0.2.100"
API_PORT, POSTGRES_PORT, REDIS_PORT = 6443, 5432, 6379
#: The guest's HTTP proxy.
WAY_IN = "10.0.2.15:3128"
KUBERNETES_SERVICE = "10.96.0.1"
IMAGES = ("pause", "mpi", "pumice")
CONTROLLERS = "deployment,replicaset,endpointslice,serviceaccount,root-ca-cert-publisher,garbagecollector"


class Machine:
    def __init__(self, api, guest, proxy_port):
        self.api, self.cluster, self._guest, self._proxy_port = api, api.cluster, guest, proxy_port

    def until(self, check, timeout=600):
        """Asks seldom, since each answer takes the guest's time."""

        def paced():
            time.sleep(2)
            if not self._guest.running:
                raise RuntimeError(f"the guest has stopped:\n{self._guest.output[-3000:]}")
            return check()

        return eventually(paced, timeout)

    def kubectl(self, *arguments, stdin=None):
        command = [find_tool("kubectl"), "--kubeconfig", self.api.kubeconfig, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def objects(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))["items"]

    def request(self, address, port, *request):
        """The status and the text of a Service's or a pod's answer."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._proxy_port, timeout=180)) as connection:
            connection.set_tunnel(address, port)
            connection.request(*request)
            response = connection.getresponse()
            return response.status, response.read().decode()


@contextmanager
def booted(folder):
    """Gives a Machine once its node offers GPUs. The guest's console is in `folder`."""
    proxy, postgres, redis = free_port(), free_port(), free_port()
    with ExitStack() as stack:
        enter = stack.enter_context
        enter(enter(Postgres(postgres)).running())
        enter(redis_server(redis, folder))
        tunnel = folder / "tunnel"
        enter(Process(["socat", f"UNIX-LISTEN:{tunnel},fork", f"TCP:127.0.0.1:{proxy}"], folder / "tunnel.log"))
        api = enter(_control_plane(folder, tunnel))
        ports = {API_PORT: api.server["server"].rpartition(":")[2], POSTGRES_PORT: postgres, REDIS_PORT: redis}
        guest = enter(Process(_qemu(_files_disk(folder, api), proxy, ports), folder / "console.log"))
        machine = Machine(api, guest, proxy)
        machine.until(lambda: any(map(_offers_gpus, machine.objects("nodes"))), timeout=900)
        yield machine


def _offers_gpus(node):
    return node["status"].get("allocatable", {}).get("nvidia.com/gpu", "0") != "0"


@contextmanager
def _control_plane(folder, tunnel):
    """Whatever the API server sends to an address of the cluster goes through `tunnel`, and so to the guest alone."""
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(tunnel)}}}
    egress = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
    (folder / "egress.json").write_text(json.dumps(egress))
    with ApiServer(
        addresses=(OUTSIDE, KUBERNETES_SERVICE),
        egress_selector_config_file=folder / "egress.json",
        kubelet_preferred_address_types="InternalIP",
        disable_admission_plugins="TaintNodesByCondition",
    ) as api:
        api.start_controllers(CONTROLLERS, root_ca_file=api.server["certificate-authority"])
        endpoints = {
            "metadata": {
                "namespace": "default",
                "name": "kubernetes",
                "labels": {"kubernetes.io/service-name": "kubernetes"},
            },
            "addressType": "IPv4",
            "endpoints": [{"addresses": [OUTSIDE]}],
            "ports": [{"name": "https", "port": API_PORT}],
        }
        api.cluster.create(kinds.Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"), endpoints)
        with kube_scheduler(api):
            yield api


def _files_disk(folder, api):
    """What the guest has at /mnt."""
    files, disk = folder / "files", folder / "files.ext4"
    shutil.copytree(HERE / "guest", files)
    for program in ("kubelet", "kube-proxy"):
        shutil.copy(find_tool(program), files)
    (files / "images.tar").write_bytes(_hollow_images())
    shutil.copy(api.server["certificate-authority"], files / "ca.crt")
    server = {"server": f"https://{OUTSIDE}:{API_PORT}", "certificate-authority": "/mnt/ca.crt"}
    write_kubeconfig(files / "kubeconfig", server, json.loads(api.kubeconfig.read_text())["users"][0]["user"])
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", files, disk, "512M"], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(files)
    return disk


def _hollow_images():
    """Each image's own settings, over a layer that only names it. The guest mounts the image's disk on that layer."""
    files, manifest = {}, []
    for name in IMAGES:
        layer = _archive({f"disk-{name}": b""})
        config = json.loads((CACHE / f"images/{name}.json").read_text())["OCIv1"]
        config |= {
            "history": [],
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        files |= {f"{name}.tar": layer, f"{name}.json": json.dumps(config).encode()}
        manifest.append({"Config": f"{name}.json", "Layers": [f"{name}.tar"], "RepoTags": [f"localhost/{name}:test"]})
    return _archive(files | {"manifest.json": json.dumps(manifest).encode()})


def _archive(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _qemu(files, proxy, ports):
    """With `restrict=on` the guest reaches nothing but `ports`. With `norandmaps` QEMU translates a program once."""
    out = [f"guestfwd=tcp:{OUTSIDE}:{port}-cmd:socat - TCP:127.0.0.1:{to},,nodelay" for port, to in ports.items()]
    network = ["user", "model=virtio-net-pci", "restrict=on", "ipv6=off", f"hostfwd=tcp:127.0.0.1:{proxy}-{WAY_IN}"]
    disks = (CACHE / "guest.ext4", files, *(CACHE / f"images/{name}.ext4" for name in IMAGES))
    return [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere", "-smp", 2, "-m", 4096),
        *("-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", CACHE / "guest/vmlinuz", "-initrd", CACHE / "guest/initrd.img"),
        *(
            "-append",
            "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off norandmaps init=/start",
        ),
        *(part for disk in disks for part in ("-drive", f"file={disk},format=raw,if=virtio,snapshot=on")),
        *("-device", "virtio-rng-pci", "-nic", ",".join([*network, *out])),
    ]
