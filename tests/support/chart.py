"""The Helm chart: rendered, installed, and with its pods run as local processes."""

import base64
import http.client
import json
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import yaml

from scheduler.manifests.kinds import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.apiserver import write_kubeconfig
from tests.support.processes import PUMICE, Process, environment
from tests.support.tools import find_tool

CHART = Path(__file__).parents[2] / "charts" / "pumice"
#: With no cluster to ask, Helm assumes the Kubernetes that it was built with, which the chart may not claim.
OFFLINE = ("--kube-version", "1.34.0")


class HelmFailed(Exception):
    pass


def helm(*arguments, values=None):
    """What it printed, warnings too."""
    command = [find_tool("helm"), *map(str, arguments), *(["--values", "-"] if values else [])]
    done = subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, env=environment(KUBECONFIG="/dev/null")
    )
    if done.returncode:
        raise HelmFailed(done.stdout + done.stderr)
    return done.stdout + done.stderr


def objects_in(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def rendered(**values):
    return objects_in(helm("template", "pumice", CHART, *OFFLINE, "--namespace", "pumice", values=values))


class Release:
    """A release named pumice, on an ApiServer."""

    def __init__(self, api, namespace, folder):
        self._api, self.namespace, self._folder = api, namespace, folder
        self._where = ("--namespace", namespace, "--kubeconfig", api.kubeconfig)

    def apply(self, **values):
        return helm("upgrade", "--install", "pumice", CHART, *self._where, values=values)

    def uninstall(self):
        helm("uninstall", "pumice", *self._where)

    def manifest(self):
        return objects_in(helm("get", "manifest", "pumice", *self._where))

    def kubeconfig(self, account):
        command = [find_tool("kubectl"), "create", "token", account, *self._where]
        token = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
        return write_kubeconfig(self._folder / f"{account}.kubeconfig", self._api.server, {"token": token})

    def pod(self, component):
        deployment = self._api.cluster.get(DEPLOYMENT, self.namespace, f"pumice-{component}")
        return deployment["spec"]["template"]["spec"]

    def start(self, component):
        """Runs the pod's init containers, and returns its container's Process."""
        pod = self.pod(component)
        env = self._environment(pod, component)
        for container in pod.get("initContainers", ()):
            subprocess.run([*PUMICE, *container["args"]], env=self._environment(pod, component, container), check=True)
        return Process([*PUMICE, *pod["containers"][0]["args"]], self._folder / f"{component}.log", env=env)

    def exec(self, component, *arguments):
        env = self._environment(self.pod(component), component)
        return subprocess.run([*PUMICE, *arguments], env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def passes(self, component, probe):
        """As a kubelet asks: for the pod's address, with no header of a proxy's and no check of the certificate."""
        container = self.pod(component)["containers"][0]
        get = container[probe]["httpGet"]
        port = next(each["containerPort"] for each in container["ports"] if each["name"] == get["port"])
        if get["scheme"] == "HTTPS":
            connection = http.client.HTTPSConnection("127.0.0.1", port, context=ssl._create_unverified_context())
        else:
            connection = http.client.HTTPConnection("127.0.0.1", port)
        with closing(connection):
            try:
                connection.request("GET", get["path"], headers={"Host": f"10.244.1.7:{port}"})
                return connection.getresponse().status == 200
            except ConnectionError:
                return False

    def _environment(self, pod, component, container=None):
        """Each mount is a folder, to which the variables that name it are pointed."""
        container, root = container or pod["containers"][0], self._folder / component
        cluster, volumes = self._api.cluster, {each["name"]: each for each in pod["volumes"]}
        mounts = tuple(each["mountPath"] for each in container["volumeMounts"])
        for mount in container["volumeMounts"]:
            (folder := root / mount["mountPath"].lstrip("/")).mkdir(parents=True, exist_ok=True)
            if source := volumes[mount["name"]].get("configMap"):
                for name, text in cluster.get(CONFIG_MAP, self.namespace, source["name"])["data"].items():
                    (folder / name).write_text(text)
        env = {"HOME": str(root / "no-home"), "TMPDIR": str(root / "tmp")}
        for variable in container["env"]:
            value = variable.get("value", "")
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                data = cluster.get(SECRET, self.namespace, source["name"])["data"]
                value = base64.b64decode(data[source["key"]]).decode()
            env[variable["name"]] = f"{root}{value}" if value.startswith(mounts) else value
        if pod["automountServiceAccountToken"]:
            env["PUMICE_KUBECONFIG"] = str(self.kubeconfig(pod["serviceAccountName"]))
        return environment(**env)
