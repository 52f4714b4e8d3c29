"""How much work a job's selectors may cause, so that they hold up nobody else. It is counted in steps of CEL."""

#: In one second's sessions. All the jobs of a tenant, or of a namespace that has none, share the second figure.
JOB_STEPS, TENANT_STEPS = 10_000, 20_000
#: What other work costs: parsing a character, setting up a run, and finding a verdict that is known.
STEPS_TO_PARSE, STEPS_TO_START, STEPS_TO_LOOK_UP = 0.5, 10, 0.1


class Spent(Exception):
    """The allowance is used up. What was worked out so far is kept."""


class Allowance:
    """Work that has begun is finished, so it may be overdrawn by one run of a selector."""

    def __init__(self, steps: float, part_of: "Allowance | None" = None) -> None:
        self._left, self._part_of = steps, part_of

    def check(self) -> None:
        """Raises Spent."""
        if self._left <= 0:
            raise Spent
        if self._part_of:
            self._part_of.check()

    def spend(self, steps: float) -> None:
        self._left -= steps
        if self._part_of:
            self._part_of.spend(steps)
