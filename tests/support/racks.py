"""Small fabrics, and gangs that care about them."""

from tests.support.builders import node


def hyper_node(name, tier, members, tier_name=""):
    kind = "Node" if tier == 1 else "HyperNode"
    selectors = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
    spec = {"tier": tier, "tierName": tier_name, "members": selectors}
    return {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": name}, "spec": spec}


def racks(blocks=(), gpus=8, **sizes):
    """`racks(a=2, b=1, blocks=["ab"])` is nodes a0, a1 and b0, in rack-a and rack-b, both in block-ab."""
    names = {rack: [f"{rack}{i}" for i in range(size)] for rack, size in sizes.items()}
    return [
        *(node(name, gpus=gpus) for own in names.values() for name in own),
        *(hyper_node(f"rack-{rack}", 1, own, "rack") for rack, own in names.items()),
        *(hyper_node(f"block-{block}", 2, [f"rack-{rack}" for rack in block], "block") for block in blocks),
    ]


def within(limit, mode="hard"):
    field = "highestTierName" if isinstance(limit, str) else "highestTierAllowed"
    return {"networkTopology": {"mode": mode, field: limit}}


def racks_of(moves, prefix=""):
    """The racks that the moves concern, as a sorted string of their letters."""
    return "".join(sorted({move.node[0] for move in moves if move.name.startswith(prefix)}))
