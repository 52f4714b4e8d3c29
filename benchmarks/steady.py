"""The engine on the full, mixed cluster of `rig/steady`, in process: what an event costs once all is at rest.

Prints a JSON line for each size. Times are CPU seconds.
"""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Callable

from scheduler.manifests.meta import Json
from scheduler.plan.plan import Plan
from tests.support.builders import gang, queue
from tests.support.crowds import Crowd

EVENTS = 15


class Timed:
    def __init__(self, nodes: int, seed: int) -> None:
        self.crowd = crowd = Crowd(nodes, max(7, nodes // 25), nodes // 2, seed)
        crowd.put(queue("probes", parent="root"))
        crowd.come_to_rest(most_sessions=10_000)
        # Many of the first start or evict, so the line is filled up again.
        while (lack := nodes // 2 - len(crowd.engine.state.waiting_jobs())) > nodes // 100:
            for _ in range(lack):
                crowd.submit()
            crowd.come_to_rest(most_sessions=10_000)
        gc.freeze()
        self._session, self._spent = crowd.engine.session, list[float]()
        crowd.engine.session = self._timed
        self._probes = 0

    def probe(self) -> None:
        self._probes += 1
        for each in gang(f"probe-{self._probes}", queue="probes", cpu="100m", memory="64Mi"):
            self.crowd.put(each)

    def cost_of(self, event: Callable[[], None]) -> tuple[float, float]:
        """Of the session that follows it, and of all until the engine is at rest."""
        self._spent.clear()
        event()
        self.crowd.come_to_rest(most_sessions=10_000, tick=0.1)
        return self._spent[0], sum(self._spent)

    def _timed(self, now: float) -> Plan:
        began = time.process_time()
        plan: Plan = self._session(now)
        self._spent.append(time.process_time() - began)
        return plan


def measure(nodes: int, seed: int) -> Json:
    timed = Timed(nodes, seed)
    crowd = timed.crowd

    def tick() -> None:
        crowd.now += 1

    figures: Json = {"nodes": nodes, "waiting": len(crowd.engine.state.waiting_jobs())}
    for name, event in {"job_ends": lambda: crowd.end(most=1), "pod_fits": timed.probe, "sweep": tick}.items():
        first, whole = zip(*(timed.cost_of(event) for _ in range(EVENTS)), strict=True)
        spent = {"first_session": statistics.median(first), "until_rest": statistics.median(whole), "worst": max(whole)}
        figures[name] = {key: round(each, 4) for key, each in spent.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for nodes in args.nodes:
        print(json.dumps(measure(nodes, args.seed)), flush=True)


if __name__ == "__main__":
    main()
