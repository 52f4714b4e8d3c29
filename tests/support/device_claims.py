"""DRA manifests in a line each."""

from scheduler.manifests.kinds import DEVICE_TAINT_RULE, RESOURCE
from scheduler.plugins.dra.allocations import ClaimGrant

DRIVER = "gpu.example.com"
ATTRIBUTE = f'device.attributes["{DRIVER}"]'
CAPACITY = f'device.capacity["{DRIVER}"]'


def _manifest(kind, name, spec, namespace=None):
    metadata = {"name": name} | ({"namespace": namespace, "uid": f"uid-{name}"} if namespace else {})
    return {"apiVersion": RESOURCE, "kind": kind, "metadata": metadata, "spec": spec}


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", where=f'device.driver == "{DRIVER}"', **spec):
    return _manifest("DeviceClass", name, {"selectors": selectors(where), **spec})


def taint_rule(picks, effect="NoSchedule"):
    spec = {"deviceSelector": picks, "taint": {"key": "repair", "effect": effect}}
    return _manifest("DeviceTaintRule", "repair", spec) | {"apiVersion": DEVICE_TAINT_RULE.api_version}


def device(name, *, memory=None, policy=None, spec=None, **attributes):
    """With a `policy`, even an empty one, claims share it."""
    types = {bool: "bool", int: "int", str: "string"}
    typed = {key: each if isinstance(each, dict) else {types[type(each)]: each} for key, each in attributes.items()}
    capacity = {"memory": {"value": memory} | ({"requestPolicy": policy} if policy else {})} if memory else {}
    shared = {} if policy is None else {"allowMultipleAllocations": True}
    return {"name": name, "attributes": typed, "capacity": capacity, **shared, **(spec or {})}


def devices_on(node, devices, *, name=None, pool=None, generation=1, slices=1, driver=DRIVER, **spec):
    """`devices` may be a count. Without a node, `spec` says where they reach."""
    devices = [device(f"g{i}") for i in range(devices)] if isinstance(devices, int) else devices
    reference = {"name": pool or node, "generation": generation, "resourceSliceCount": slices}
    place = {"nodeName": node} if node else {}
    body = {"driver": driver, "pool": reference, "devices": devices, **place, **spec}
    return _manifest("ResourceSlice", name or pool or node, body)


def ask(count=1, where=None, *, of="gpu", memory=None, **more):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    capacity = {"capacity": {"requests": {"memory": memory}}} if memory else {}
    return {"deviceClassName": of, "selectors": selectors(where) if where else [], **amount, **capacity, **more}


def wanting(*requests, **more):
    """Requests are named r0, r1 and so on. A list is a `firstAvailable`, with the entries e0, e1 and so on."""

    def body(each):
        if isinstance(each, dict):
            return {"exactly": each}
        return {"firstAvailable": [{"name": f"e{i}", **entry} for i, entry in enumerate(each)]}

    return {"devices": {"requests": [{"name": f"r{i}", **body(each)} for i, each in enumerate(requests)], **more}}


def claim(name, *requests, holds=(), pool=None, reserved=(), **more):
    """`holds` are devices of the node `pool`, and `reserved` the names of pods."""
    results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": each} for each in holds]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": [{"resource": "pods", "name": each, "uid": f"uid-{each}"} for each in reserved],
    }
    made = _manifest("ResourceClaim", name, wanting(*(requests or [ask()]), **more), "default")
    return made | ({"status": status} if holds else {})


def template(name, *requests, **more):
    return _manifest("ResourceClaimTemplate", name, {"spec": wanting(*(requests or [ask()]), **more)}, "default")


def using(*claims):
    return {"resourceClaims": [{"name": f"c{i}", "resourceClaimName": each} for i, each in enumerate(claims)]}


def own(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def claim_grants(binding):
    return [each for each in binding.grants if isinstance(each, ClaimGrant)]


def given(plan):
    """By pod, its devices as `pool/device`."""
    return {
        binding.name: [
            f"{share.device.pool}/{share.device.name}"
            for grant in claim_grants(binding)
            for share in grant.allocation.shares
        ]
        for binding in plan.bindings
    }


MODELS = ("h100", "a100", "t4")


def random_devices(draw, count, shares=True):
    for i in range(count):
        policy = draw.choice([None] * 5 + [{}, {"default": "8Gi", "validRange": {"min": "8Gi", "step": "8Gi"}}])
        taints = [{"key": "hot", "effect": "NoSchedule"}] * (draw.random() < 0.1)
        attributes = {"model": draw.choice(MODELS), "bus": draw.randrange(2)}
        memory = draw.choice(["16Gi", "40Gi"])
        yield device(f"g{i}", memory=memory, policy=policy if shares else None, spec={"taints": taints}, **attributes)


def random_wish(draw, shares=True):
    """The arguments of `claim` or `template`, after the name."""

    def entry():
        where = draw.choice(
            [
                None,
                None,
                f'{ATTRIBUTE}.model != "{draw.choice(MODELS)}"',
                f'{CAPACITY}.memory.isGreaterThan(quantity("20Gi"))',
            ]
        )
        tolerations = [{"key": "hot", "operator": "Exists"}] * (draw.random() < 0.3)
        memory = draw.choice([None, None, "6Gi", "20Gi"]) if shares else None
        return ask(draw.choice([1, 1, 1, 1, 2, 3, "All"]), where, memory=memory, tolerations=tolerations)

    requests = [[entry(), entry()] if draw.random() < 0.3 else entry() for _ in range(draw.choice([1, 1, 2]))]
    return requests, {"constraints": [{"matchAttribute": f"{DRIVER}/bus"}] * (draw.random() < 0.4)}
