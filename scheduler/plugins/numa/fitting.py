"""The topology manager's policies, on many nodes at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.plugins.numa.layout import MAX_CPUS, POLICIES
from scheduler.state.arrays import Ints, Mask

_RESTRICTED, _SINGLE = POLICIES.index("restricted"), POLICIES.index("single-numa-node")


class Fit(NamedTuple):
    fits: Mask
    #: How many CPUs the pod takes of each NUMA node.
    taken: Ints


def fit(policy: Ints, sizes: Ints, free: Ints, containers: Sequence[int]) -> Fit:
    """Container by container: on the first NUMA node that holds it, else on the fewest, the roomiest first."""
    fits, left, rows = np.ones(len(policy), bool), free.copy(), np.arange(len(policy))[:, None]
    for cpus in (min(each, MAX_CPUS + 1) for each in containers):
        span = _fewest(left, cpus)
        most = np.select([policy == _SINGLE, policy == _RESTRICTED], [1, _fewest(sizes, cpus)], left.shape[1])
        fits &= span <= np.minimum(most, left.shape[1])
        order = np.argsort(-np.minimum(left, cpus), axis=1, kind="stable")
        offered = left[rows, order]
        left[rows, order] -= np.clip(cpus - (offered.cumsum(axis=1) - offered), 0, offered)
    return Fit(fits, free - left)


def most_pods(policy: Ints, free: Ints, containers: Sequence[int]) -> Ints:
    """An upper bound, which is exact for pods of one container unless the policy is `restricted`."""
    in_all, largest = (min(each, MAX_CPUS + 1) for each in (sum(containers), max(containers)))
    most: Ints = free.sum(axis=1) // in_all
    return np.where(policy == _SINGLE, np.minimum(most, (free // largest).sum(axis=1)), most)


def _fewest(counts: Ints, cpus: int) -> Ints:
    """How many NUMA nodes it takes. One more than there are, if all are too few."""
    too_few: Ints = (np.sort(counts, axis=1)[:, ::-1].cumsum(axis=1) < cpus).sum(axis=1)
    return too_few + 1
