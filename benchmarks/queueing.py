"""With many jobs waiting on a real API server: how soon freed quota is passed on, and what an idle queue costs.

Usage: python -m benchmarks.queueing [JOBS] [POLICY]. It needs `make tools`. The controller runs in this process.
"""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from controlplane.cluster.cache import Cache
from controlplane.controllers.job_queueing.controller import QueueingController
from scheduler.job_queueing.config import QueueingConfig
from scheduler.manifests.kinds import BATCH_JOB, ELASTIC_QUOTA, UNIT_QUEUE
from tests.support.apiserver import ApiServer
from tests.support.queueing import elastic_quota, held_job
from tests.support.waiting import eventually

RELEASES = 20
IDLE_S = 15


def main(count: int, policy: str) -> None:
    with ApiServer() as server:
        cluster, config = server.cluster, QueueingConfig(start_timeout=0)
        cluster.create(ELASTIC_QUOTA, elastic_quota(policy=policy))
        total = count + 2 * RELEASES + 1
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: cluster.create(BATCH_JOB, held_job(f"job-{number:06}")), range(total)))
        cache, running = Cache(cluster), SimpleQueue()
        cache.store(BATCH_JOB).subscribe(
            lambda old, new: old and new and old.spec.suspend and not new.spec.suspend and running.put(new)
        )
        cache.wait_synced(120)
        controller, began = QueueingController(cluster, cache, lambda: config), time.monotonic()
        controller.start()
        current = running.get(timeout=120)

        def measure(when: str) -> None:
            nonlocal current
            times = []
            for _ in range(RELEASES):
                start = time.monotonic()
                cluster.delete(BATCH_JOB, "default", current.metadata.name)
                current = running.get(timeout=60)
                times.append(time.monotonic() - start)
                time.sleep(0.2)
            report(f"{when}: to the next release, median {statistics.median(times):.3f} s, worst {max(times):.3f} s")

        measure("while units are still being made")
        eventually(lambda: controller.settled, timeout=3600)
        report(f"every job had its unit and its reason after {time.monotonic() - began:.0f} s")
        time.sleep(2)
        cpu, start = time.process_time(), time.monotonic()
        time.sleep(IDLE_S)
        report(f"idle: {(time.process_time() - cpu) / (time.monotonic() - start):.2%} of a core")
        measure("settled")
        report(f"{cluster.get(UNIT_QUEUE, 'default', 'team')['status']['waiting']} jobs still wait, under {policy}")
        controller.stop()
        cache.stop()


def report(line: str) -> None:
    print(f"{line} (load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000, sys.argv[2] if sys.argv[2:] else "Round")
