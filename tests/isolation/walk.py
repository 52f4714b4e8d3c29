"""Sends one probe as every role, and says what went wrong. The `victim` is the tenant whose things are at stake."""

from tests.isolation.probes import Needs
from tests.isolation.world import MARK

#: They have no right to anything of the victim's.
STRANGERS = ("anonymous", "outsider", "neighbour's member", "neighbour's owner")
_LEAST_ROLE = {
    Needs.NOTHING: "victim's member",
    Needs.SECRET: "outsider",
    Needs.MEMBER: "victim's member",
    Needs.OWNER: "victim's owner",
    Needs.ADMIN: "admin",
}


def faults(world, probe):
    for check in (_works_for_its_role, _lesser_roles_change_nothing, _strangers_get_nothing, _own_use_stays_inside):
        yield from check(world, probe)


def _works_for_its_role(world, probe):
    """Without this, a mistyped probe would pass every other check."""
    answer = world.ask(_LEAST_ROLE[probe.needs], probe, world.victim)
    effect = MARK in answer.text if probe.method == "GET" else answer.changes
    if probe.refused:
        yield from _harm(answer, answer.changes, private=False)
    elif answer.status >= 400 or (probe.effect and not effect):
        yield f"{answer}: it should have worked. {answer.complaint}"
    if probe.needs != Needs.ADMIN and (answer := world.ask("admin", probe, world.victim)).status >= 400:
        yield f"{answer}: it should have worked. {answer.complaint}"


def _lesser_roles_change_nothing(world, probe):
    roles = {"viewer": Needs.SECRET, "victim's member": Needs.MEMBER, "victim's owner": Needs.OWNER}
    lesser = [who for who, has in roles.items() if has < probe.needs]
    if probe.path.startswith("/api/") and probe.method != "GET":
        lesser.append("admin's read token")
    for who in lesser:
        answer = world.ask(who, probe, world.victim)
        yield from _harm(answer, answer.changes, private=False)


def _strangers_get_nothing(world, probe):
    if probe.needs == Needs.SECRET:
        for who in STRANGERS:
            answer = world.ask(who, probe, world.nobody)
            yield from _harm(answer, answer.changes)
        return
    for who in STRANGERS:
        answer = world.ask(who, probe, world.victim)
        yield from _harm(answer, answer.changes if probe.needs else answer.victims_changes)
    if probe.names:
        yield from _gives_away(answer, world.ask(STRANGERS[-1], probe, world.nobody))


def _own_use_stays_inside(world, probe):
    """The neighbour's owner names their own things, and then swaps one name at a time for the victim's."""
    if not probe.names:
        return
    who, own = "neighbour's owner", world.neighbour
    answer = world.ask(who, probe, own)
    yield from _harm(answer, answer.changes if probe.needs == Needs.ADMIN else answer.victims_changes)
    for name in probe.names if len(probe.names) > 1 else ():
        answer = world.ask(who, probe, own | {name: world.victim[name]})
        yield from _harm(answer, answer.victims_changes)
        yield from _gives_away(answer, world.ask(who, probe, own | {name: world.nobody[name]}))


def _harm(answer, changes, *, private=True):
    if answer.status >= 500:
        yield f"{answer}: a server error"
    if private and answer.leaks:
        yield f"{answer}: it shows {answer.leaks}"
    if changes:
        yield f"{answer}: {changes}"


def _gives_away(real, made_up):
    if real.outline != made_up.outline:
        yield f"{real}: it tells that the name exists, with {real.outline}; a made-up name gets {made_up.outline}"
