"""A small Kubernetes API client: JSON objects in and out, addressed by kind."""

from __future__ import annotations

import http.client
import json
import ssl
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

Object = dict[str, Any]

# Where two groups share a kind's name, the bare name means this one.
PREFERRED_GROUPS = ("", "scheduling.volcano.sh", "batch.volcano.sh")


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Api:
    def __init__(self, port: int, token: str, ca_file: str) -> None:
        self.port = port
        #: Whom calls are made as, with the admin's rights.
        self.user: str | None = None
        self._token = token
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._local = threading.local()
        self._resources: dict[tuple[str, str], Object] = {}

    def _connect(self, timeout: float = 60) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self._tls, timeout=timeout)

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content}
        if self.user:
            headers |= {"Impersonate-User": self.user, "Impersonate-Group": "system:masters"}
        payload = None if body is None else json.dumps(body, default=str)
        for last_try in (False, True):
            connection = self._local.__dict__.setdefault("connection", self._connect())
            try:
                connection.request(method, path, payload, headers)
                reply = connection.getresponse()
                data = reply.read()
                break
            except (OSError, http.client.HTTPException):
                connection.close()
                if last_try:
                    raise
        parsed = json.loads(data) if data[:1] == b"{" else data.decode()
        if reply.status >= 400:
            raise ApiError(reply.status, parsed["message"] if isinstance(parsed, dict) else parsed)
        return parsed

    def discover(self) -> None:
        versions = ["v1"] + [v["groupVersion"] for g in self.call("GET", "/apis")["groups"] for v in g["versions"]]
        for version in versions:
            root = "/api/v1" if version == "v1" else f"/apis/{version}"
            for resource in self.call("GET", root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = {**resource, "root": root, "apiVersion": version}

    def kinds(self, kind: str, version: str | None = None) -> list[Object]:
        """The served resources of that kind, the preferred group first."""

        def rank(resource: Object) -> int:
            group = resource["apiVersion"].rpartition("/")[0]
            return PREFERRED_GROUPS.index(group) if group in PREFERRED_GROUPS else len(PREFERRED_GROUPS)

        return sorted((r for (v, k), r in self._resources.items() if k == kind and version in (None, v)), key=rank)

    def path(self, kind: str, namespace: str | None = None, name: str | None = None, version: str | None = None) -> str:
        served = self.kinds(kind, version)
        if not served:
            raise ApiError(404, f"the cluster serves no kind {kind}")
        resource = served[0]
        if name and not namespace:
            namespace = "default"
        scope = f"/namespaces/{namespace}" if resource["namespaced"] and namespace else ""
        return f"{resource['root']}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def list(
        self, kind: str, namespace: str | None = None, selector: str = "", version: str | None = None
    ) -> list[Object]:
        query = urlencode({"labelSelector": selector})
        return self.call("GET", f"{self.path(kind, namespace, version=version)}?{query}")["items"]

    def apply(self, obj: Object) -> Object:
        """Create the object, or merge it into the one that exists; then write its status."""
        meta = obj["metadata"]
        collection = self.path(obj["kind"], meta.get("namespace", "default"), version=obj["apiVersion"])
        try:
            stored = self.call("POST", collection, obj)
        except ApiError as error:
            if error.status != 409:
                raise
            stored = self.call("PATCH", f"{collection}/{meta['name']}", obj)
        if (
            obj.get("status") and obj["kind"] != "Node" and stored.get("status") != obj["status"]
        ):  # some kinds keep it as sent
            self.call("PATCH", f"{collection}/{stored['metadata']['name']}/status", {"status": obj["status"]})
        return stored

    def watch(self, kind: str, query: dict[str, str], seconds: int, namespace: str | None = None) -> Iterator[Object]:
        connection = self._connect(seconds + 10)
        query = {**query, "watch": "true", "timeoutSeconds": str(seconds)}
        connection.request(
            "GET",
            f"{self.path(kind, namespace)}?{urlencode(query)}",
            headers={"Authorization": f"Bearer {self._token}"},
        )
        try:
            for line in connection.getresponse():
                yield json.loads(line)
        finally:
            connection.close()
