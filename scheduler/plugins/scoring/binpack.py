from dataclasses import dataclass

from scheduler.framework.arguments import Arguments
from scheduler.framework.load import Load
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Scoring
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.state.arrays import Floats
from scheduler.state.shapes import Shape


@dataclass(frozen=True, slots=True)
class BinpackSettings:
    weight: float
    resources: dict[str, float]


class Binpack(Plugin[BinpackSettings], Scoring):
    """Prefers the fullest node, by the weighted resources that the pod asks for."""

    name = "binpack"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> BinpackSettings:
        return BinpackSettings(arguments.number("binpack.weight", 1), resource_weights(arguments, "binpack"))

    def score_load(self, shape: Shape, load: Load) -> Floats | None:
        weights = {name: weight for name, weight in self.settings.resources.items() if name in shape.request}
        fullness = load.mean_fraction(weights)
        return None if fullness is None else fullness * (100 * self.settings.weight)


def resource_weights(arguments: Arguments, prefix: str) -> dict[str, float]:
    """CPUs and memory always count. Other resources count only if they are listed."""
    weights = {name: arguments.number(f"{prefix}.{name}", 1) for name in (CPU, MEMORY)}
    for name in arguments.words(f"{prefix}.resources"):
        weights[name] = arguments.number(f"{prefix}.resources.{name}", 1)
    for key in arguments.keys(f"{prefix}.resources."):
        if (name := key.removeprefix(f"{prefix}.resources.")) not in weights:
            arguments.ignore(key, f"it counts only if {name} is also listed in {prefix}.resources")
    return weights
