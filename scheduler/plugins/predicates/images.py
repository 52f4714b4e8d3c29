"""The preference for nodes that have a pod's images already."""

from collections.abc import Sequence

import numpy as np

from scheduler.state.arrays import Floats
from scheduler.state.nodes.table import NodeTable

#: kube-scheduler's range: a node that has less than this scores 0, and one that has that much for each container 100.
LEAST_BYTES = 23 * 2**20
MOST_BYTES = 1000 * 2**20


def points(nodes: NodeTable, images: Sequence[str]) -> Floats:
    """An image counts by the share of nodes that have it, so that the first to pull one does not get every pod."""
    held = np.zeros(nodes.size)
    for image in images:
        if sizes := nodes.images.get(image):
            share = len(sizes) / np.count_nonzero(nodes.exists)
            held[list(sizes)] += share * np.fromiter(sizes.values(), float)
    return 100 * np.clip((held - LEAST_BYTES) / (MOST_BYTES * max(1, len(images)) - LEAST_BYTES), 0, 1)
