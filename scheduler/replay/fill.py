"""The packing study: pods are offered one at a time, none ends, and one that fits nowhere is dropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scheduler.engine.config import Config
from scheduler.replay.meter import Meter, Seat
from scheduler.replay.stage import START, ReplayedCluster
from scheduler.replay.trace import MAX_PODS, Fleet, ReplayError, TraceJob

_PLACING = ("enqueue", "allocate", "backfill")


class OfferedPod(NamedTuple):
    pod: TraceJob
    seat: Seat | None
    #: In thousandths of GPUs, after it.
    allocated: int
    fragmented: int


@dataclass(frozen=True)
class Filled:
    #: In thousandths.
    gpus: int
    offers: list[OfferedPod]

    @property
    def allocated_percent(self) -> float:
        return 100 * self.offers[-1].allocated / self.gpus


def pods_to_offer(jobs: Sequence[TraceJob], fleet: Fleet, ratio: float, seed: int) -> list[TraceJob]:
    """The trace's pods shuffled, and then more drawn from it, until they ask for that many times the GPUs.

    Raises ReplayError.
    """
    if not (fleet.gpus and any(job.gpus for job in jobs)):
        raise ReplayError(f"there is nothing to fill: no {'pod asks for' if fleet.gpus else 'node has'} a GPU")
    pods = [pod for job in jobs for pod in [TraceJob(job.name, job.needs)] * job.pods]
    draw = np.random.default_rng(seed)
    order = np.concatenate([draw.permutation(len(pods)), draw.integers(len(pods), size=MAX_PODS)])[:MAX_PODS]
    asked = np.cumsum(np.array([pod.gpus for pod in pods])[order])
    last = int(np.searchsorted(asked, max(1, round(ratio * fleet.gpus))))
    if last == MAX_PODS:
        raise ReplayError(f"a fill of {ratio:g} takes more than {MAX_PODS:,} pods, which is the limit")
    return [pods[i] for i in order[: last + 1].tolist()]


def fill(pods: Sequence[TraceJob], fleet: Fleet, config: Config, tick: Callable[[], None] = lambda: None) -> Filled:
    """Queues set no limit, and actions that evict do not run. `tick` is called for each pod offered."""
    actions = sorted((each for each in config.actions if each.name in _PLACING), key=lambda e: _PLACING.index(e.name))
    stage = ReplayedCluster(replace(fleet, queues=()), pods, replace(config, actions=tuple(actions)))
    meter, offers = Meter(fleet, pods), []
    for number, pod in enumerate(pods):
        stage.submit(number, pod)
        bindings = stage.engine.session(START).bindings
        if not bindings:
            stage.remove(number)
        seat = meter.take(bindings[0], pod.needs) if bindings else None
        offers.append(OfferedPod(pod, seat, meter.allocated, meter.fragmented))
        tick()
    return Filled(fleet.gpus, offers)
