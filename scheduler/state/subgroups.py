"""A job's subgroups: pods that start `subGroupSize` at a time or not at all."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from scheduler.manifests.annotations import count_in
from scheduler.manifests.dns import MAX_LABEL_LENGTH
from scheduler.manifests.selectors import matches, requirements_of
from scheduler.manifests.volcano.scheduling import SubGroupPolicy
from scheduler.state.tasks import Status, Task


@dataclass(slots=True, eq=False)
class Subgroup:
    #: The policy's place in the PodGroup's list.
    number: int
    policy: SubGroupPolicy
    values: tuple[str, ...]
    members: int = 0
    #: Bound, succeeded and pipelined pods.
    placed: int = 0
    pending: int = 0

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.policy.name, *self.values)))

    @property
    def missing(self) -> int:
        return max(0, self.policy.sub_group_size - self.placed)

    @property
    def lacks_pods(self) -> bool:
        return self.missing > self.pending

    @property
    def position(self) -> tuple[object, ...]:
        """By the first key's value as a number, where it is one."""
        first = count_in(self.values[0], digits=MAX_LABEL_LENGTH) if self.values else None
        return -1 if first is None else first, self.values, self.number


class Subgroups:
    """A pod that no policy takes is in no subgroup."""

    def __init__(self, policies: tuple[SubGroupPolicy, ...] = ()) -> None:
        self.policies = policies
        self.of_task: dict[Task, Subgroup] = {}
        self.all: dict[tuple[int, tuple[str, ...]], Subgroup] = {}
        self._selectors = [requirements_of(each.label_selector) if each.label_selector else () for each in policies]
        self._whole: Counter[int] = Counter()

    def missing(self) -> dict[int, int]:
        """By policy number, how many more whole subgroups the gang's minimum needs."""
        if not self.policies:
            return {}
        lacking = ((i, policy.min_sub_groups - self._whole[i]) for i, policy in enumerate(self.policies))
        return {number: count for number, count in lacking if count > 0}

    def current(self, subgroup: Subgroup) -> Subgroup:
        """A subgroup is made anew when all its pods move at once, so one that was kept may be out of date."""
        return self.all[subgroup.number, subgroup.values]

    def can_spare(self, tasks: Iterable[Task]) -> bool:
        """Whether enough subgroups stay whole without these placed pods, and none is left in part."""
        broken: Counter[int] = Counter()
        for subgroup, count in Counter(filter(None, map(self.of_task.get, tasks))).items():
            if not subgroup.missing and (left := subgroup.placed - count) < subgroup.policy.sub_group_size:
                if left:
                    return False
                broken[subgroup.number] += 1
        return all(self._whole[i] - count >= self.policies[i].min_sub_groups for i, count in broken.items())

    def count_task(self, task: Task, sign: int) -> None:
        subgroup = self._find(task) if sign > 0 else self.of_task.pop(task, None)
        if not subgroup:
            return
        if sign > 0:
            self.of_task[task] = subgroup
        was_whole = not subgroup.missing
        subgroup.members += sign
        subgroup.pending += sign * (task.status is Status.PENDING)
        subgroup.placed += sign * (task.status in (Status.PIPELINED, Status.BOUND, Status.SUCCEEDED))
        self._whole[subgroup.number] += (not subgroup.missing) - was_whole
        if not subgroup.members:
            del self.all[subgroup.number, subgroup.values]

    def _find(self, task: Task) -> Subgroup | None:
        labels = task.pod.metadata.labels
        for number, policy in enumerate(self.policies):
            values = tuple(labels.get(key, "") for key in policy.match_label_keys)
            if all(values) and matches(self._selectors[number], labels):
                return self.all.setdefault((number, values), Subgroup(number, policy, values))
        return None
