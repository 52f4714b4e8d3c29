"""How many pods a node has the resources for."""

from collections.abc import Mapping

import numpy as np

from scheduler.manifests.amounts import Amounts, is_metered_apart
from scheduler.state.arrays import EVERY_NODE, INT64_MAX, Ints, Selection

#: More pods than any node takes. It keeps sums of slots far from overflow.
MAX_SLOTS = 2**31


def slots_in(free: Ints, rows: Mapping[str, int], request: Amounts, at: Selection = EVERY_NODE) -> Ints:
    """A row for each resource of the request: how many such pods each selected node has enough of it for.

    `free` is resources by nodes, and `rows` says which row is which resource's. No amount of the request is 0.
    """
    free = free[:, at]
    slots = np.zeros((len(request), free.shape[1]), np.int64)
    for i, (resource, amount) in enumerate(request.items()):
        if "/" in resource and is_metered_apart(resource):
            slots[i] = MAX_SLOTS
        elif resource in rows:
            np.floor_divide(free[rows[resource]], min(amount, INT64_MAX), out=slots[i])
    np.maximum(slots, 0, out=slots)
    np.minimum(slots, MAX_SLOTS, out=slots)
    return slots


def slots_on_node(request: Amounts, allocatable: Amounts, allocated: Amounts) -> dict[str, int]:
    """`slots_in` for one node that is in no table, by resource."""
    if not (asked := {resource: amount for resource, amount in request.items() if amount}):
        return {}
    # One less than the largest request, as in a NodeTable.
    free = [[min(max(0, allocatable.get(each, 0) - allocated.get(each, 0)), INT64_MAX - 1)] for each in asked]
    slots = slots_in(np.array(free, np.int64), {resource: row for row, resource in enumerate(asked)}, asked)
    return dict(zip(asked, slots[:, 0].tolist(), strict=True))
