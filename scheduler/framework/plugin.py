"""What a config names. Actions drive a session, and plugins judge at the hooks of `stages`."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, TypeVar, cast

from scheduler.framework.arguments import Arguments
from scheduler.plan.fairshare import Account
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task

if TYPE_CHECKING:
    from scheduler.framework.session import Session

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])
P = TypeVar("P", bound="Stage")

#: Volcano's switches, in its own uneven spelling. All are on by default but `enableHierarchy`.
SWITCHES = (
    *("enableJobOrder", "enableHierarchy", "enableJobReady", "enableJobPipelined", "enableTaskOrder"),
    *("enablePreemptable", "enableReclaimable", "enablePreemptive", "enableQueueOrder", "enabledClusterOrder"),
    *("enablePredicate", "enableBestNode", "enableNodeOrder", "enableTargetJob", "enableReservedNodes"),
    *("enableJobEnqueued", "enabledVictim", "enableJobStarving", "enabledOverused", "enabledAllocatable"),
    *("enabledHyperNodeOrder", "enabledSubJobReady", "enabledSubJobPipelined", "enabledSubJobOrder"),
    "enabledHyperNodeGradient",
)

#: Each hook, and the switch that turns it off, if any.
HOOKS: dict[Callable[..., Any], str | None] = {}


def hook(switch: str | None) -> Callable[[F], F]:
    def register(method: F) -> F:
        HOOKS[method] = switch
        return method

    return register


@dataclass(frozen=True, kw_only=True)
class Reads:
    """What a plugin reads beyond the basic key of `equivalence`. Jobs and pods that are equal in all that every
    plugin reads share their answers, also from one session to the next.

    To state it is to promise three more things. Of two such jobs, the plugin never prefers the newer. Where an answer
    will change with time, it calls `session.wake_by`. And of a node it reads only what the node table or a book holds.
    """

    #: Given its settings and a job, all else that it reads of the job, or None. The job itself stands for anything.
    job: Callable[[Any, Job], Hashable] | None = None
    #: The same for a pod. The `_now` hooks get a pod for which this is not None as `cohort.task`.
    pod: Callable[[Any, Job, Task], Hashable] | None = None
    #: Whether `reject_nodes` or `score_nodes` reads the queue.
    queue: bool = False
    #: Whether it asks an outside service, which hears of every session and every job.
    outside: bool = False


class Stage:
    """What the hooks of every stage can use."""

    name: ClassVar[str]
    #: While any plugin leaves this out, the engine takes no shortcut. It is not inherited.
    reads: ClassVar[Reads | None] = None
    session: "Session"
    state: State
    switches: frozenset[str]


class Plugin(Stage, Generic[S]):
    """Made anew for each session. `S` is the type of its settings."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.reads = vars(cls).get("reads")
        inherited = {each for base in cls.__mro__ for each in vars(base).values() if callable(each)}
        for each in HOOKS:
            if each.__name__ in vars(cls) and each not in inherited:
                stage = each.__qualname__.partition(".")[0]
                raise TypeError(f"{cls.__name__}.{each.__name__} would never be asked: inherit {stage} too")

    def __init__(self, session: "Session", settings: S, switches: frozenset[str]) -> None:
        self.session = session
        self.state = session.state
        self.settings = settings
        self.switches = switches

    @classmethod
    def read_settings(cls, arguments: Arguments) -> S:
        """Raises ConfigError."""
        return cast("S", None)

    @classmethod
    def after_session(cls, state: State, settings: S, now: float) -> None:
        """Keeps its books in the state, once a plan counts as done."""

    @classmethod
    def restore_accounts(cls, state: State, settings: S, saved: Iterable[Account], since: float, now: float) -> None:
        """Adds books that were saved before this state began, at `since`."""

    @hook(None)
    def session_opens(self) -> None:
        """Comes before any job is looked at. A session that only makes reports neither opens nor closes."""

    @hook(None)
    def session_closes(self) -> None:
        """Comes after the last action. The plugin may still take placings back."""

    @hook(None)
    def weighs_demand(self) -> bool:
        """Whether what other jobs merely ask for can change its answers."""
        return False


class Plugins(dict[Any, Any]):
    """By hook, the plugins that answer it, in config order: `plugins[Ordering.job_order]`."""

    def __missing__(self, hook: object) -> list[Any]:
        return self.setdefault(hook, [])  # type: ignore[no-any-return]

    if TYPE_CHECKING:

        def __getitem__(self, hook: Callable[Concatenate[P, ...], Any]) -> list[P]: ...


class Action:
    """Made once, when the config is loaded. It keeps nothing but its settings."""

    name: ClassVar[str]
    #: The plugin that it cannot run without, if any.
    needs_plugin: ClassVar[str] = ""

    def __init__(self, arguments: Arguments) -> None:
        """Raises ConfigError."""

    def run(self, session: "Session") -> None:
        raise NotImplementedError

    def finish(self, session: "Session") -> None:
        """Comes once every action has run."""
