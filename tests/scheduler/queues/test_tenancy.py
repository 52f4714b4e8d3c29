import pytest

from scheduler.manifests import names
from scheduler.queues.amounts import QueueAmounts
from scheduler.queues.directory import Directory
from scheduler.queues.references import parent_key, queue_key
from scheduler.queues.tenancy import Tenancy
from tests.support.builders import queue, typed
from tests.support.queues import by_key, own_queue, pool

DIRECTORY = Directory(
    by_key(
        pool("default", "*"),
        pool("a-batch", "a", tenant="ta"),
        pool("a-main", "a", tenant="ta", default=True, classes="low, high"),
        pool("a-sub", parent="a-main"),
        pool("b-open", "*", tenant="tb"),
        own_queue("a/top", "cluster/default"),
    )
)
TENANCY = DIRECTORY.tenancy


@pytest.mark.parametrize(
    ("reference", "key"),
    [("", "default"), ("lab", "lab"), ("namespace/lab", "a/lab"), ("b/lab", "a/b/lab"), ("namespace/b/x", "a/b/x")],
)
def test_work_reaches_no_other_namespace(reference, key):
    assert queue_key("a", reference) == key


@pytest.mark.parametrize(
    ("parent", "key"),
    [("", "default"), ("cluster/lab", "lab"), ("lab", "a/lab"), ("b/x", "a/b/x"), ("cluster/b/x", "a/cluster/b/x")],
)
def test_a_parent_is_in_no_other_namespace(parent, key):
    assert parent_key("a", parent) == key


def test_default_means_the_tenants_marked_queue():
    assert (TENANCY.queue_for("a", "default"), TENANCY.queue_for("free", "")) == ("a-main", "default")
    assert DIRECTORY.path("a/top") == ["a/top", "a-main"]
    assert (TENANCY.tenant_of("a"), TENANCY.tenant_of("free"), TENANCY.tenant_of("*")) == ("ta", "", "")


@pytest.mark.parametrize(
    ("namespace", "queue", "classes", "code"),
    [
        ("a", "a-batch", [], None),
        ("a", "a-sub", ["high", ""], None),
        ("a", "a/top", ["low"], None),
        ("free", "default", ["any"], None),
        ("free", "b-open", [], None),
        ("a", "default", [], "QueueNotAllowed"),
        ("a", "b-open", [], "QueueNotAllowed"),
        ("free", "a-sub", [], "QueueNotAllowed"),
        ("a", "a/top", ["low", "hero"], "PriorityClassNotAllowed"),
        ("a", "a-batch", ["low"], "PriorityClassNotAllowed"),
    ],
)
def test_who_may_use_what(namespace, queue, classes, code):
    refusal = TENANCY.refusal(namespace, DIRECTORY.path(queue), classes)
    assert (refusal and refusal.code) == code


def test_a_capability_of_zero_binds_only_devices():
    [queue] = by_key(pool("q", capability={"cpu": 0, "memory": "0", "nvidia.com/gpu": 0})).values()
    assert QueueAmounts.of(queue).capability == {"nvidia.com/gpu": 0}


@pytest.mark.parametrize(
    ("label", "is_hidden"),
    [("speech-only=true", True), ("team=speech_gpu", True), ("drain=asr", True), ("vision-only=true", False)],
)
def test_a_tenants_names_are_hidden_inside_longer_words_and_for_its_child_queues(label, is_hidden):
    teams = [queue(name, labels={names.TENANT: name}, allowedNamespaces=[name]) for name in ("vision", "speech")]
    tenancy = Tenancy(map(typed, [*teams, queue("asr", parent="speech")]))

    assert tenancy.redactor("vision").names_another(label) == is_hidden
