"""The kinds of dynamic resource allocation (DRA), of `resource.k8s.io`."""

import msgspec

from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import NodeSelector, Toleration
from scheduler.manifests.meta import Condition, Json, Manifest, Part, Quantity, ResourceList

#: Kubernetes' claim controller frees only the claims that carry it.
FINALIZER = "resource.kubernetes.io/delete-protection"


class Expression(Part, frozen=True):
    expression: str = ""


class DeviceSelector(Part, frozen=True):
    cel: Expression = Expression()


class DeviceClassSpec(Part, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Json, ...] = ()


class DeviceClass(Manifest, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Part, frozen=True):
    number: int | None = msgspec.field(default=None, name="int")
    flag: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Part, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Part, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class DeviceCapacity(Part, frozen=True):
    value: Quantity = 0
    request_policy: RequestPolicy = RequestPolicy()


class CounterSet(Part, frozen=True):
    name: str = ""
    counters: dict[str, DeviceCapacity] = {}


class CounterUse(Part, frozen=True):
    counter_set: str = ""
    counters: dict[str, DeviceCapacity] = {}


class DeviceSpec(Part, frozen=True):
    name: str = ""
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[CounterUse, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class PoolReference(Part, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Part, frozen=True):
    driver: str = ""
    pool: PoolReference = PoolReference()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[DeviceSpec, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Manifest, frozen=True):
    spec: ResourceSliceSpec = ResourceSliceSpec()


class TaintSelector(Part, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Part, frozen=True):
    taint: Taint
    #: An empty one picks every device, and None picks none.
    device_selector: TaintSelector | None = None


class DeviceTaintRule(Manifest, frozen=True):
    spec: DeviceTaintRuleSpec | None = None


class CapacityRequests(Part, frozen=True):
    requests: ResourceList = {}


class ExactRequest(Part, frozen=True):
    """A request's `exactly`, or one entry of its `firstAvailable`, which alone has a name."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 0
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests = CapacityRequests()


class DeviceRequest(Part, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Part, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class ClaimConfig(Part, frozen=True):
    requests: tuple[str, ...] = ()
    opaque: Json | None = None


class DeviceClaim(Part, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[ClaimConfig, ...] = ()


class ResourceClaimSpec(Part, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class DeviceResult(Part, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    share_id: str = msgspec.field(default="", name="shareID")
    consumed_capacity: ResourceList = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class AllocatedDevices(Part, frozen=True):
    results: tuple[DeviceResult, ...] = ()
    config: tuple[Json, ...] = ()


class AllocationResult(Part, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Part, frozen=True):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class DeviceStatus(Part, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    conditions: tuple[Condition, ...] | None = None


class ResourceClaimStatus(Part, frozen=True):
    allocation: AllocationResult | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ResourceClaim(Manifest, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Part, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(Manifest, frozen=True):
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
