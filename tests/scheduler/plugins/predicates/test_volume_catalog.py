import random

import pytest

from scheduler.engine.settle import state_of
from scheduler.framework.memo import Memo
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.plugins.predicates.volume_catalog import NO_VOLUME, catalog_of
from tests.support.builders import node

HOSTS = ["a", "b", "c", "d"]


def volume(name, size, hosts=()):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": list(hosts)}]}
    affinity = {"required": {"nodeSelectorTerms": [term]}} if hosts else None
    spec = {"capacity": {"storage": size}, "nodeAffinity": affinity}
    return convert({"metadata": {"name": name}, "spec": spec}, PersistentVolume)


def claim(size):
    spec = {"resources": {"requests": {"storage": size}}}
    return convert({"metadata": {"namespace": "default", "name": "data"}, "spec": spec}, PersistentVolumeClaim)


def state_with(volumes):
    return state_of([*(convert(node(name), Node) for name in HOSTS), *volumes])


@pytest.mark.parametrize("seed", range(40))
def test_each_claim_gets_the_smallest_free_volume_that_its_node_reaches(seed):
    draw = random.Random(seed)
    given = [(draw.randint(1, 4), f"v{i}", sorted(draw.sample(HOSTS, draw.randint(0, 2)))) for i in range(seed % 13)]
    taken = {name for _, name, _ in given if draw.random() < 0.2}
    state = state_with(volume(name, size, hosts) for size, name, hosts in given)
    catalog, choices, used = catalog_of(state, Memo()), [], {host: set(taken) for host in HOSTS}

    for wanted in sorted(draw.choices(range(1, 5), k=3)):
        choices.append(catalog.smallest(catalog.candidates(claim(wanted), catalog.named(taken)), choices))

        for host in HOSTS:
            enough = (name for size, name, hosts in sorted(given) if size >= wanted and host in (hosts or HOSTS))
            expected = next((name for name in enough if name not in used[host]), None)
            number = choices[-1][state.nodes.records[host].index]
            assert (None if number == NO_VOLUME else catalog.volumes[number].key) == expected
            used[host].add(expected)


def test_the_catalog_is_kept_until_a_volume_changes():
    state, memo = state_with([volume("old", 1)]), Memo()
    assert catalog_of(state, memo) is catalog_of(state, memo)

    state.put(volume("new", 2))

    assert [each.key for each in catalog_of(state, memo).volumes] == ["old", "new"]
