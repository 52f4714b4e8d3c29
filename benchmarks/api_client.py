"""Pumice's own HTTP client beside urllib3: what each kind of call costs this process, against a real API server.

    python -m benchmarks.api_client [--pods 500] [--rounds 5]

Both go through the same adapter, from one thread, over kept-alive TLS connections. urllib3 is used without its pool,
which is its cheapest form. They take turns to go first, and each figure is the median of the rounds. The measure is
CPU time, since the scheduler's one interpreter runs short before the server does. Lists and watches include decoding
each pod, as the cache does.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from statistics import median

from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.kubernetes.access import Access
from controlplane.cluster.kubernetes.link import Link
from controlplane.cluster.kubernetes.transport import Transport
from controlplane.cluster.kubernetes.wire import Wire
from controlplane.cluster.port import Cluster
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import POD
from tests.support.apiserver import ApiServer
from tests.support.workloads import pod_spec

CLIENTS = {"own": Wire, "urllib3": Link}
NAMESPACE = "default"
UNSCHEDULABLE = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}


def steps(cluster: Cluster, pods: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """The life of some pods. Each step touches every pod once, and the last leaves none."""
    names, version = [f"pod-{number}" for number in range(pods)], cluster.list(POD).version
    spec = pod_spec(terminationGracePeriodSeconds=0)

    def watch() -> None:
        with closing(cluster.watch(POD, version)) as events:
            for event in islice(events, pods):
                decode(POD, event.object)

    yield "create", lambda: [cluster.create(POD, {"metadata": {"name": name}, "spec": spec}) for name in names]
    yield "watch", watch
    yield "list", lambda: [decode(POD, item) for item in cluster.list(POD).items]
    yield "get", lambda: [cluster.get(POD, NAMESPACE, name) for name in names]
    yield "patch", lambda: [cluster.patch(POD, NAMESPACE, name, UNSCHEDULABLE, status=True) for name in names]
    yield "bind", lambda: [cluster.bind(NAMESPACE, name, "", "node") for name in names]
    yield "delete", lambda: [cluster.delete(POD, NAMESPACE, name) for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pods", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    spent: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ApiServer() as server:
        for number in range(given.rounds):
            for name, client in sorted(CLIENTS.items(), reverse=number % 2 == 1):
                with closing(KubernetesCluster(server.kubeconfig)) as cluster:
                    cluster._transport = Transport(Access(server.kubeconfig), reads=client, writes=client)
                    for call, step in steps(cluster, given.pods):
                        began = time.process_time()
                        step()
                        spent[call][name].append((time.process_time() - began) / given.pods * 1e6)
    print(f"CPU µs for each pod: median (least to most) of {given.rounds} rounds of {given.pods} pods")
    for call, by_client in spent.items():
        cells = (f"{name} {median(each):4.0f} ({min(each):.0f} to {max(each):.0f})" for name, each in by_client.items())
        ratio = median(by_client["urllib3"]) / median(by_client["own"])
        print(f"{call:8}", *(f"{cell:28}" for cell in cells), f"{ratio:.2f}x")


if __name__ == "__main__":
    main()
