"""The one measure of a GPU: thousandths of a card, and the card's model.

Beside what pods request, amounts may have two kinds of key, both in thousandths. `gpu.pumice.dev/<model>` is all that
is held of one model. A *part* key is for devices that are not requested as whole GPUs, and says which whole-GPU key
they count towards. Only the engine sees part keys.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from scheduler.manifests.amounts import Amounts, is_gpu
from scheduler.manifests.names import GPU, GPU_MODEL, MODEL_KEY, PART_KEY

ONE = 1000
#: The first of these that a node has names its model: NVIDIA's, GKE's, Karpenter's and AMD's.
MODEL_LABELS = (
    *(GPU_MODEL, "cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name"),
    *("karpenter.azure.com/sku-gpu-name", "amd.com/gpu.product-name", "beta.amd.com/gpu.product-name"),
)
#: By DRA driver, the whole-GPU key that its devices count towards.
DRIVERS = {
    "gpu.nvidia.com": GPU,
    "gpu.amd.com": "amd.com/gpu",
    "gpu.intel.com": "gpu.intel.com/i915",
    "gaudi.intel.com": "habana.ai/gaudi",
}
MIG_RESOURCE, TIME_SLICED = "nvidia.com/mig-", "nvidia.com/gpu.shared"
_MIG_PROFILE = re.compile(r"(?:^|[-.])(\d)g\.\d+gb")


class GpuTable(NamedTuple):
    """What a config adds to the defaults: resources and DRA drivers, each with the key that it counts towards."""

    resources: tuple[tuple[str, str], ...] = ()
    drivers: tuple[tuple[str, str], ...] = ()

    def key_of_driver(self, driver: str) -> str | None:
        return dict(self.drivers).get(driver) or DRIVERS.get(driver)


@dataclass(frozen=True, slots=True, eq=False)
class Holding:
    """The GPUs of one placed pod."""

    #: Empty if its node names none.
    model: str = ""
    thousandths: int = 0
    #: What it is charged beside its pod's request: its model's key, and any part keys.
    request: Amounts = field(default_factory=dict)

    @classmethod
    def of(cls, request: Amounts, parts: Amounts, model: str) -> "Holding":
        held = measure(request) + sum(parts.values())
        return cls(model, held, parts | ({MODEL_KEY + model: held} if model and held else {})) if held else NO_GPUS


NO_GPUS = Holding()


def model_of(labels: Mapping[str, str]) -> str:
    return next(filter(None, map(labels.get, MODEL_LABELS)), "")


def models_like(text: str, models: Collection[str]) -> list[str]:
    """The model of that name, or else all that contain it."""
    return [text] if text in models else sorted(each for each in models if text.lower() in each.lower())


@lru_cache(maxsize=1024)
def is_model(key: str) -> bool:
    return key.startswith(MODEL_KEY)


@lru_cache(maxsize=1024)
def is_part(key: str) -> bool:
    return key.startswith(PART_KEY)


def part_key(whole: str, *own: str) -> str:
    """A queue that sets an amount for one of the devices' `own` keys does not count them towards the `whole` one."""
    return f"{PART_KEY}{whole} {' '.join(own)};"


@lru_cache(maxsize=1024)
def whole_key(part: str) -> str:
    return part.removeprefix(PART_KEY).partition(" ")[0]


def mig_part(profile: str, model: str) -> int | None:
    """Of the card's compute slices, for a text that has a profile such as `3g.20gb` in it."""
    found = _MIG_PROFILE.search(profile)
    return min(ONE, ONE * int(found[1]) // (4 if "A30" in model else 7)) if found else None


def measure(amounts: Mapping[str, int]) -> int:
    """All their GPUs, in thousandths."""
    total = 0
    for key, amount in amounts.items():
        total += amount * _thousandths_in_one(key)
    return total


@lru_cache(maxsize=1024)
def _thousandths_in_one(key: str) -> int:
    return ONE if is_gpu(key) else int(is_part(key))


def whole_gpus(thousandths: int) -> int:
    return -(-thousandths // ONE)


def parts_in(amounts: Mapping[str, int], named: frozenset[str]) -> Amounts:
    """By whole-GPU key, the thousandths that a queue which sets amounts for the `named` keys counts towards it."""
    parts: Amounts = {}
    for key, amount in amounts.items():
        if is_part(key) and not _has_own_amount(key, named):
            parts[whole_key(key)] = parts.get(whole_key(key), 0) + amount
    return parts


def folded(amounts: Mapping[str, int], named: frozenset[str]) -> dict[str, float]:
    """With the parts added to their whole-GPU keys, for comparing with such a queue's amounts."""
    whole: dict[str, float] = {key: amount for key, amount in amounts.items() if not is_part(key)}
    return whole | {key: (amounts.get(key, 0) * ONE + part) / ONE for key, part in parts_in(amounts, named).items()}


def as_requested(amounts: Mapping[str, int]) -> Amounts:
    return {key: amount for key, amount in amounts.items() if not (is_part(key) or is_model(key))}


def by_model(amounts: Mapping[str, int]) -> Amounts:
    """Thousandths by model, with "" for those on nodes that name none."""
    models = {key.removeprefix(MODEL_KEY): amount for key, amount in amounts.items() if is_model(key)}
    rest = measure(amounts) - sum(models.values())
    return models | {"": rest} if rest > 0 else models


@lru_cache(maxsize=4096)
def _has_own_amount(part: str, named: frozenset[str]) -> bool:
    own = _own_keys(part)
    return any(key in own or key.partition(".")[2] in own for key in named)


def shares_its_key(part: str) -> bool:
    """Whether such parts are requested under the whole-GPU key itself."""
    return whole_key(part) in _own_keys(part)


def _own_keys(part: str) -> list[str]:
    return part.removesuffix(";").split(" ")[1:]
