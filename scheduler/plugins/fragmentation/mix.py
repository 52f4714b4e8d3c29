"""The GPU pods that run or wait, summed by what they ask for. It stands in for the pods that are yet to come."""

from typing import NamedTuple

from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.cards import NVIDIA
from scheduler.plugins.deviceshare.wants import Ask
from scheduler.state.books import Book
from scheduler.state.cluster import State
from scheduler.state.shapes import Shape
from scheduler.state.tally import add_count
from scheduler.state.tasks import Status, Task

_STUCK = Status.STUCK


class AskTotals(NamedTuple):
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


def _ask_of(shape: Shape) -> Ask:
    return shared_ask(shape) or Ask(shape.gpus, memory=0, percent=100, cores=0)


class Mix(Book):
    """Placing or evicting a pod leaves it as it is, so it holds still during a session."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._demands: dict[Ask, AskTotals] = {}
        #: By shape, the pods that have come or gone since those were last read.
        self._unsummed: dict[Shape, int] = {}
        self.version = 0

    def know(self, task: Task, sign: int) -> None:
        shape = task.shape
        if (shape.gpus or (shape.wants and _ask_of(shape).devices)) and task.status <= _STUCK:
            add_count(self._unsummed, shape, sign)
            self.version += 1

    @property
    def demands(self) -> dict[Ask, AskTotals]:
        while self._unsummed:
            shape, more = self._unsummed.popitem()
            pods, cpu, memory = self._demands.pop(ask := _ask_of(shape), (0, 0, 0))
            cpu, memory = cpu + more * shape.request.get(CPU, 0), memory + more * shape.request.get(MEMORY, 0)
            if ask.devices and any(demand := AskTotals(pods + more, cpu, memory)):
                self._demands[ask] = demand
        return self._demands
