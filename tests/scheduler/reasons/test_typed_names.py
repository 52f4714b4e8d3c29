import importlib
import pkgutil
from typing import Annotated, get_args, get_origin

import msgspec
import pytest

import scheduler
from controlplane.db.mirror.jobs import HeldBack
from scheduler.explain.answers import JobRef, StepCode
from scheduler.explain.changes.base import Change
from scheduler.manifests.amounts import Amounts
from scheduler.queues.tenancy import Tenancy
from scheduler.reasons import Reason
from scheduler.reasons.access import QueueNotAllowed
from scheduler.reasons.causes import Cause, CauseCode, NodeCount
from scheduler.reasons.nodes import NodesUnfit
from scheduler.reasons.queue import QueueLimit, Shortfall
from scheduler.reasons.redaction import IN_USE, Naming, QueueName, field_types, redact
from scheduler.reasons.stored import read_reason, reason_types, redact_stored
from tests.support.builders import GPU, queue, typed

TENANCY = Tenancy(
    typed(queue(f"{name}-gpus", labels={"pumice.dev/tenant": name}, allowedNamespaces=[f"{name}-ns"]))
    for name in ("vision", "speech")
)
VISION = TENANCY.redactor("vision-ns")
SHORT = (Shortfall(GPU, needs=8, limit=8, allocated=4),)


for module in pkgutil.walk_packages(scheduler.__path__, "scheduler."):
    importlib.import_module(module.name)


def defined(base):
    below = [each for child in base.__subclasses__() for each in (child, *defined(child))]
    return [each for each in below if each.__module__.startswith(("scheduler.", "controlplane."))]


def undeclared(hint, path=""):
    """The fields that hold text without saying what it names, or hold it where `redact` does not look."""
    if get_origin(hint) is Annotated and isinstance(hint.__metadata__[0], Naming):
        return []
    # The keys of amounts are resources, and `as_seen` takes the names out of a JobRef.
    if hint in (Amounts, JobRef):
        return []
    if hint is str or (get_origin(hint) or hint) in (dict, list, set, frozenset):
        return [path]
    if get_origin(hint):
        return [each for part in get_args(hint) for each in undeclared(part, path)]
    fields = field_types(hint) if isinstance(hint, type) else {}
    return [each for name, its in fields.items() for each in undeclared(its, f"{path or hint.__name__}.{name}")]


def unfit(*causes):
    return NodesUnfit(1, 0, {GPU: 8}, len(causes), tuple(NodeCount(each, 1) for each in causes))


def test_every_text_in_a_reason_or_a_change_says_what_it_names():
    types = [*defined(Reason), *defined(Change)]

    assert {QueueLimit, HeldBack} <= set(types)
    assert [field for each in types for field in undeclared(each)] == []


def test_a_plain_text_is_found_and_meanwhile_redacted_as_prose():
    class Careless(msgspec.Struct, frozen=True):
        queue: QueueName
        rivals: tuple[str, ...]

    assert undeclared(Careless) == ["Careless.rivals"]
    assert redact(Careless("vision-gpus", ("for speech-ns/asr",)), VISION) == Careless(
        "vision-gpus", (f"for {IN_USE}",)
    )


def test_every_reason_can_be_read_back_and_every_change_has_a_code():
    worded = (each for each in defined(Reason) if each.message is not Reason.message)
    changes = {each.__name__ for each in defined(Change) if not each.__name__.startswith("_")}

    assert set(worded) - {HeldBack} == set(reason_types().values())
    assert changes == set(StepCode) - {StepCode.RAISE_PRIORITY, StepCode.RAISE_QUOTA}


@pytest.mark.parametrize(
    ("naming", "text", "shown"),
    [
        (Naming.QUEUE, "speech-gpus", False),
        (Naming.QUEUE, "speech-ns/team", False),
        (Naming.QUEUE, "vision-gpus", True),
        (Naming.QUEUE, "vision-ns/speech", True),
        (Naming.QUEUE, "root", True),
        (Naming.NAMESPACE, "speech-ns", False),
        (Naming.NAMESPACE, "vision-ns", True),
        (Naming.OBJECT, "nobodys/train", False),
        (Naming.OBJECT, "vision-ns/speech", True),
        (Naming.LABEL, "speech.example.com/kept:NoSchedule", False),
        (Naming.LABEL, "team=Speech", False),
        (Naming.LABEL, "pool=speech-a100", False),
        (Naming.LABEL, "pool=speechless", True),
        (Naming.LABEL, "team=vision", True),
        (Naming.NOBODY, "speech", True),
    ],
)
def test_a_name_is_hidden_by_what_it_names(naming, text, shown):
    assert VISION.shown(text, naming) == (text if shown else IN_USE)


@pytest.mark.parametrize("collection", [tuple, list, set, frozenset])
def test_reasons_are_redacted_in_any_collection(collection):
    assert redact(collection([QueueLimit(SHORT, "speech-gpus")]), VISION) == collection([QueueLimit(SHORT, IN_USE)])


def test_a_namespace_of_no_tenant_is_told_everything():
    reason = QueueLimit(SHORT, "speech-gpus")

    assert redact(reason, TENANCY.redactor("default")) is reason


def test_the_queue_that_a_job_names_is_shown_but_uncovers_no_taint():
    reasons = QueueNotAllowed("speech-gpus", "vision-ns", ""), unfit(Cause(CauseCode.TAINT, label="for=speech-gpus"))

    barred, tainted = redact(reasons, VISION.for_queue("speech-gpus"))

    assert barred == reasons[0]
    assert tainted.summary == f"Room for 0 of 1 pod; 1 node with the untolerated taint {IN_USE}"


@pytest.mark.parametrize("code", CauseCode)
def test_a_stored_cause_is_read_back_as_it_was(code):
    fields = {field: f"some-{field}" for field in ("subject", "label", "detail") if f"{{{field}}}" in code.phrase}
    reason = unfit(cause := Cause(code, **fields))

    (stored,) = reason.as_data()["details"]["causes"]

    assert stored["cause"] == {"code": code.value, "text": cause.text, "subject": cause.subject or cause.label}
    assert read_reason(reason.as_data()) == reason


def test_a_stored_reason_is_worded_anew():
    stored = QueueLimit(SHORT, "speech-gpus").as_data()

    assert redact_stored(stored, VISION) == QueueLimit(SHORT, IN_USE).as_data()


@pytest.mark.parametrize(
    "damage",
    [
        {"code": "OfAnotherRelease"},
        {"details": {"queue": "speech-gpus"}},
        {"code": "NodesUnfit"},
        {"details": {"queue": "speech-gpus", "shortfalls": []}},
    ],
)
def test_a_stored_reason_that_cannot_be_read_is_redacted_word_by_word(damage):
    shown = redact_stored(QueueLimit(SHORT, "speech-gpus").as_data() | damage, VISION)

    assert "speech" not in str(shown)
    assert shown["summary"] == f"Needs 8 {GPU}; queue {IN_USE} has 4 of 8 left"
