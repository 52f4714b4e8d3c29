"""Makes pods name their PodGroup."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from controlplane.controllers.writer import Writer
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import GROUP_NAME

PARALLEL_WRITES = 16
#: After this many pods a group lets the others have the worker.
PODS_PER_TURN = 256


class Joiner:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._pool = ThreadPoolExecutor(PARALLEL_WRITES, thread_name_prefix="group-pods")

    def join(self, key: str, pods: Sequence[Pod], group: str) -> None:
        """The watch's echo brings the key back for the pods that are left."""
        write = partial(self._writer.patch, key, merge={"metadata": {"annotations": {GROUP_NAME: group}}})
        list((self._pool.map if len(pods) > 1 else map)(write, pods[:PODS_PER_TURN]))

    def stop(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
