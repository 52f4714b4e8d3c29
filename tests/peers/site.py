"""A throwaway cluster for peers to run in: the rig's control plane and kubelet, and `pumice up` with its webhooks."""

import base64
import json
import subprocess
import sys
import time
from contextlib import ExitStack

import requests
import yaml

from tests.support.kube_scheduler import kube_scheduler
from tests.support.paths import ROOT
from tests.support.processes import PUMICE, Process, environment
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

# The rig's modules are scripts, which import each other by their bare names.
sys.path.append(str(ROOT / "tests/acceptance/rig"))
from api import Api, ApiError
from cluster import Cluster
from kubelet import Kubelet, status

PATIENCE_S = 90


class Site:
    """A context manager. `api` is the rig's client, as an admin. No container runs: a bound pod is `Running`."""

    def __init__(self, *, with_kube_scheduler=False):
        self._with_kube_scheduler = with_kube_scheduler
        self._processes = {}

    def __enter__(self):
        with ExitStack() as self._cleanup:
            find_tool("kube-apiserver")
            cluster = self._cluster = Cluster("pumice", "builtin", default_admission=True)
            cluster.env["PUMICE"] = " ".join(PUMICE)
            self._cleanup.enter_context(cluster)
            self.api, self.folder, self.kubeconfig = cluster.api, cluster.work, cluster.work / "kubeconfig"
            #: Has `tls.crt` and `tls.key`, for a peer's webhooks.
            self.certificates = self.folder
            cluster.start_controllers()
            if self._with_kube_scheduler:
                self._cleanup.enter_context(kube_scheduler(self))
            self.kubelet = Kubelet(self.api)
            self.kubelet.start()
            self._cleanup.callback(self.kubelet.done.set)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *failure):
        self._cleanup.__exit__(*failure)

    def run(self, name, *command, **settings):
        """Starts a program, which lives as long as the site. `settings` are added to its environment."""
        log = self.folder / f"{name}.log"
        self._processes[name] = self._cleanup.enter_context(Process(command, log, env=environment(**settings)))
        return self._processes[name]

    def start_pumice(self, *flags):
        """Under the built-in config."""
        port, data = free_port(), self.folder / "data"
        reach = "--kubeconfig", self.kubeconfig, "--webhook-url", f"https://127.0.0.1:{free_port()}"
        self.pumice = self.run("pumice", *PUMICE, "up", "--data-dir", data, "--port", port, *reach, *flags)
        self.pumice.wait_ready(port)
        self.url = f"http://127.0.0.1:{port}"
        self.token = subprocess.check_output(
            [*PUMICE, "token", "--data-dir", data], env=environment(), text=True
        ).strip()

    def rest(self, method, route, body=None):
        """The answer of Pumice's REST API to an admin. It must be a success."""
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {self.token}"}
            answer = session.request(method, f"{self.url}/api/v1/{route}", json=body, headers=headers, timeout=60)
        assert answer.ok, f"{method} {route}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None

    def shown(self, title, **wanted):
        """The row in Pumice's list of jobs, once there is just one of that title and it has those values."""

        def row():
            rows = [each for each in self.rest("GET", "jobs/")["results"] if each["title"] == title]
            assert [{field: each[field] for field in wanted} for each in rows] == [wanted], rows
            return rows[0]

        return self.until(row)

    def waits(self, title, code, **wanted):
        """Until the list and `why` both give that reason for the job."""

        def told():
            row = self.shown(title, state="waiting", **wanted)
            why = self.rest("GET", f"jobs/{row['namespace']}/{row['name']}/why/?kind={row['kind']}")
            assert [[reason["code"] for reason in each["reasons"]] for each in (row, why)] == [[code], [code]]
            return row

        return self.until(told)

    def kubectl(self, *arguments, text=None):
        command = [find_tool("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run([*command, *map(str, arguments)], input=text, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    def install_crds(self, *paths):
        """From files, or folders of them."""
        files = [file for path in paths for file in (sorted(path.glob("*_*.yaml")) if path.is_dir() else [path])]
        self.kubectl("create", *(f"--filename={file}" for file in files))
        self._cluster.await_crds()

    def install_webhooks(self, name, path, port):
        """Registers those of a file or a kustomization's folder, at a loopback port. Call it once the peer listens."""
        authority = base64.b64encode((self.certificates / "tls.crt").read_bytes()).decode()
        for each in yaml.safe_load_all(self.kubectl("kustomize", path) if path.is_dir() else path.read_text()):
            if each and each["kind"].endswith("WebhookConfiguration"):
                for hook in each["webhooks"]:
                    url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
                    hook["clientConfig"] = {"url": url, "caBundle": authority}
                self.api.apply(each | {"metadata": {"name": name}})

    def account(self, name, namespace="operators"):
        """The kubeconfig of a new service account with every right, as an operator has in every namespace."""
        self.namespace(namespace)
        self.kubectl("create", "serviceaccount", name, "-n", namespace)
        subject = f"--serviceaccount={namespace}:{name}"
        self.kubectl("create", "clusterrolebinding", f"{namespace}-{name}", "--clusterrole=cluster-admin", subject)
        config = json.loads(self.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", name, "-n", namespace).strip()}
        return self.write(f"{name}.kubeconfig", config)

    def person(self, name):
        """A client like `api`, whose calls are made as that Kubernetes user."""
        token = json.loads(self.kubeconfig.read_text())["users"][0]["user"]["token"]
        api = Api(self.api.port, token, str(self.certificates / "tls.crt"))
        api.discover()
        api.user = name
        return api

    def write(self, name, document):
        (file := self.folder / name).write_text(json.dumps(document))
        return file

    def namespace(self, name):
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        self.until(lambda: self.get("ServiceAccount", name, "default"))

    def onboard(self, name, capability, **settings):
        """A tenant with one namespace and one quota, both of its name."""
        self.rest("POST", "tenants/", {"name": name, "quota": {"capability": capability}, **settings})
        self.namespace(name)

    def add_nodes(self, *nodes):
        """Takes what `tests.support.builders.node` makes."""
        for node in nodes:
            self.api.apply(node | {"status": {"capacity": node["status"]["allocatable"]} | node["status"]})
            # The API server taints a new node as not ready, and the controller that lifts that does not run here.
            path = self.api.path("Node", name=node["metadata"]["name"])
            self.api.call("PATCH", path, {"spec": {"taints": node["spec"].get("taints")}})

    def get(self, kind, namespace, name, version=None):
        """None if there is none."""
        try:
            return self.api.call("GET", self.api.path(kind, namespace, name, version))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def pods(self, namespace, selector="", phase=None):
        """Those that are not being deleted."""
        staying = [
            pod for pod in self.api.list("Pod", namespace, selector) if "deletionTimestamp" not in pod["metadata"]
        ]
        return [pod for pod in staying if phase in (None, pod["status"]["phase"])]

    def end(self, *pods, phase="Succeeded"):
        for pod in pods:
            path = self.api.path("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
            self.api.call("PATCH", f"{path}/status", status(self.api.call("GET", path), phase))

    def until(self, check, timeout=PATIENCE_S):
        """As `eventually`, at a gentler pace. A failure shows the end of each program's log."""

        def paced():
            time.sleep(0.3)
            return check()

        try:
            return eventually(paced, timeout)
        except AssertionError:
            for name, process in self._processes.items():
                print(f"--- {name}{'' if process.running else ' (exited)'}\n{process.output[-4000:]}")
            raise
