"""Where the certificate authorities and their keys are kept."""

import base64
import os
import tempfile
from pathlib import Path
from typing import Protocol

from controlplane.cluster.port import Cluster, NotFound
from scheduler.manifests.kinds import SECRET

FILE_NAME = "admission-ca.pem"
SECRET_NAME = "pumice-admission-ca"


class Vault(Protocol):
    def load(self) -> tuple[bytes, str]:
        """The content and its version. Both are empty if nothing is kept."""

    def save(self, content: bytes, version: str) -> None:
        """Raises Conflict if someone else has saved since that version."""


class FolderVault:
    """For one process, which holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / FILE_NAME

    def load(self) -> tuple[bytes, str]:
        try:
            return self._file.read_bytes(), ""
        except FileNotFoundError:
            return b"", ""

    def save(self, content: bytes, version: str) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        # A temporary file has mode 600 from the start, and the rename means that a kill leaves no half file.
        descriptor, temporary = tempfile.mkstemp(dir=self._file.parent, prefix=f".{FILE_NAME}.")
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(temporary).replace(self._file)


class SecretVault:
    """For replicas that share nothing but the cluster."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace

    def load(self) -> tuple[bytes, str]:
        try:
            secret = self._cluster.get(SECRET, self._namespace, SECRET_NAME)
        except NotFound:
            return b"", ""
        return base64.b64decode((secret.get("data") or {}).get(FILE_NAME) or ""), secret["metadata"]["resourceVersion"]

    def save(self, content: bytes, version: str) -> None:
        data = {FILE_NAME: base64.b64encode(content).decode()}
        if version:
            merge = {"metadata": {"resourceVersion": version}, "data": data}
            self._cluster.patch(SECRET, self._namespace, SECRET_NAME, merge)
        else:
            self._cluster.create(
                SECRET, {"metadata": {"name": SECRET_NAME, "namespace": self._namespace}, "data": data}
            )
