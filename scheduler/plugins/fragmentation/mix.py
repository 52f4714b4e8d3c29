"""The GPU pods that run or wait, summed by what they ask for. It stands in for the pods that are yet to come."""

from typing import NamedTuple

from scheduler.manifests.amounts import CPU, MEMORY, gpus_in
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.cards import NVIDIA
from scheduler.plugins.deviceshare.wants import Ask
from scheduler.state.books import Book
from scheduler.state.cluster import State
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task


class Demand(NamedTuple):
    """Sums over the pods that have one ask."""

    pods: int = 0
    cpu: int = 0
    memory: int = 0


def shared_ask(shape: Shape) -> Ask | None:
    """Of shared NVIDIA cards. Several containers count as the largest of them, on cards of their own."""
    wants = shape.wants.get(DeviceBook)
    asks = [ask for wish in wants.wishes if wish.family == NVIDIA for ask in wish.asks] if wants else ()
    if len(asks) < 2:
        return asks[0] if asks else None
    devices, memory, percent, cores = zip(*asks, strict=True)
    return Ask(sum(devices), max(memory), max(percent), max(cores))


class Mix(Book):
    """Placing or evicting a pod leaves it as it is, so it holds still during a session."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.demands: dict[Ask, Demand] = {}
        self.version = 0

    def know(self, task: Task, sign: int) -> None:
        request = task.shape.request
        ask = shared_ask(task.shape) or Ask(gpus_in(request), memory=0, percent=100, cores=0)
        if not ask.devices or task.status > Status.STUCK:
            return
        pods, cpu, memory = self.demands.pop(ask, (0, 0, 0))
        if pods + sign:
            cpu, memory = cpu + sign * request.get(CPU, 0), memory + sign * request.get(MEMORY, 0)
            self.demands[ask] = Demand(pods + sign, cpu, memory)
        self.version += 1
