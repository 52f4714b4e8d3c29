"""The whole runtime on a sandbox whose watches lag, whose answers get lost, or that refuses a kind."""

import gc
import threading
from types import FunctionType, ModuleType

import pytest

from controlplane.cluster import cache
from controlplane.cluster.port import Refused, Unavailable
from controlplane.controllers import writer
from controlplane.runtime import leadership, worker
from controlplane.runtime.binding import binder
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.reporting import reporter
from controlplane.runtime.worker import Runtime
from controlplane.sandbox.kubelet import SandboxKubelet
from scheduler.manifests.kinds import JOB, NODE, POD, POD_GROUP, QUEUE, RESOURCE, SECRET
from tests.support.builders import gang, node
from tests.support.device_claims import claim, device_class, devices_on, using
from tests.support.explained import create
from tests.support.waiting import await_watch, eventually
from tests.support.workloads import add_gang, add_node, node_of, pod_spec


@pytest.fixture
def runtime(sandbox, monkeypatch):
    monkeypatch.setattr(leadership, "RENEW_S", 0.05)
    monkeypatch.setattr(worker, "RELOAD_S", 0.02)
    monkeypatch.setattr(reporter, "SETTLE_S", 0.05)
    monkeypatch.setattr(cache, "LAST_RETRY_S", 0.2)
    monkeypatch.setattr(writer, "ECHO_TIMEOUT_S", 0.5)
    runtime = Runtime(sandbox, identity="a", config_file=ConfigFile(None))
    yield runtime
    runtime.stop()


@pytest.fixture
def pod_watch(sandbox, monkeypatch):
    """The watch of pods. While it is `broken` it fails, and while it is `deaf` it tells nothing."""

    class PodWatch:
        broken = deaf = False

        def __iter__(self):
            for event in self.events:
                if self.broken:
                    raise Unavailable(500, "broken")
                if not self.deaf:
                    yield event

        def close(self):
            self.events.close()

    def watch(kind, version, **how):
        if kind is not POD:
            return real(kind, version, **how)
        if pods.broken:
            raise Unavailable(500, "broken")
        pods.events = real(kind, version, **how)
        return pods

    real, pods = sandbox.watch, PodWatch()
    monkeypatch.setattr(sandbox, "watch", watch)
    return pods


def contend(sandbox):
    """Two jobs, each of which needs the only node. `first` gets it, until it is made to yield to `second`."""
    add_node(sandbox, "n")
    sandbox.create(QUEUE, {"metadata": {"name": "urgent"}, "spec": {"priority": 9}})
    add_gang(sandbox, "first", gpus=8)
    add_gang(sandbox, "second", gpus=8, queue="missing")


def promote_second(sandbox):
    sandbox.patch(POD_GROUP, "default", "second", {"spec": {"queue": "urgent"}})


def outcome(sandbox):
    """The second's node, once it has been bound or told that it waits for room."""

    def judged():
        conditions = sandbox.get(POD_GROUP, "default", "second").get("status", {}).get("conditions", [])
        return node_of(sandbox, "second-0") or any("nvidia.com/gpu" in each["message"] for each in conditions)

    eventually(judged)
    return node_of(sandbox, "second-0")


def test_a_new_term_does_not_trust_pods_that_may_lack_the_last_binds(sandbox, runtime, pod_watch):
    contend(sandbox)
    pod_watch.deaf = True
    runtime.start()
    eventually(lambda: node_of(sandbox, "first-0"))
    before = runtime._scheduling
    with before._lock:
        promote_second(sandbox)
        eventually(lambda: runtime.cache.store(POD_GROUP).get("default/second").spec.queue == "urgent")
        runtime._leaderships["scheduler"].lease.release()
    eventually(lambda: runtime._scheduling not in (None, before) and runtime.caught_up)

    assert outcome(sandbox) is None


def test_a_bind_whose_answer_is_lost_keeps_its_room_while_the_watch_is_broken(sandbox, runtime, pod_watch, monkeypatch):
    bind, ticked = sandbox.bind, threading.Event()

    def unanswered(*how):
        pod_watch.broken = True
        bind(*how)
        promote_second(sandbox)
        threading.Timer(1.0, ticked.set).start()
        raise Unavailable(0, "no answer")

    monkeypatch.setattr(binder, "ATTEMPTS", 1)
    monkeypatch.setattr(sandbox, "bind", unanswered)
    contend(sandbox)
    runtime.start()
    assert ticked.wait(10)

    assert outcome(sandbox) is None


def test_a_forbidden_optional_kind_holds_up_only_the_pods_that_need_it(sandbox, runtime, monkeypatch):
    listed, allowed = sandbox.list, threading.Event()

    def guarded(kind, *rest, **how):
        if kind.api_version == RESOURCE and not allowed.is_set():
            raise Refused(403, f"{kind.plural} is forbidden")
        return listed(kind, *rest, **how)

    create(sandbox, node("n"), device_class(), devices_on("n", 1), claim("c"), gang("claims", **using("c")))
    add_gang(sandbox, "train")
    monkeypatch.setattr(sandbox, "list", guarded)
    runtime.start()

    eventually(lambda: node_of(sandbox, "train-0"))
    assert not node_of(sandbox, "claims-0")
    assert "Cannot watch resourceclaims: resourceclaims is forbidden" in runtime.problems()
    allowed.set()
    assert eventually(lambda: node_of(sandbox, "claims-0")) == "n"


def mentions(root, texts, apart_from):
    """How each of the texts can be reached from the root: the classes of the objects on the way."""
    seen, found, todo = {id(root), *map(id, apart_from)}, set(), [(root, "")]
    while todo:
        obj, way = todo.pop()
        if isinstance(obj, str) and any(text in obj for text in texts):
            found.add(f"{way}: {obj[:60]}")
        # The collector passes over the keys of some dicts, and over the fields of some structs.
        inside = [*gc.get_referents(obj), *(list(obj) if isinstance(obj, dict) else ())]
        inside += [getattr(obj, name) for name in getattr(type(obj), "__struct_fields__", ())]
        for each in inside:
            if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
                seen.add(id(each))
                todo.append((each, way if type(each).__module__ == "builtins" else f"{way}/{type(each).__name__}"))
    return found


def test_nothing_is_remembered_of_objects_that_have_gone(sandbox, runtime, request):
    kubelet = SandboxKubelet(sandbox)
    kubelet.start()
    request.addfinalizer(kubelet.stop)
    add_node(sandbox, "stays")
    runtime.start()
    add_node(sandbox, "gone-node")
    sandbox.create(QUEUE, {"metadata": {"name": "gone-queue"}, "spec": {}})
    add_gang(sandbox, "gone-runs", pods=2, gpus=5)
    add_gang(sandbox, "gone-waits", pods=3, gpus=8, queue="gone-queue")
    task = {"name": "worker", "replicas": 1, "template": {"spec": pod_spec(restartPolicy="Never")}}
    sandbox.create(JOB, {"metadata": {"namespace": "default", "name": "gone-job"}, "spec": {"tasks": [task]}})
    eventually(lambda: sum(bool(pod.spec.node_name) for pod in runtime.cache.store(POD).all()) == 3)
    eventually(lambda: sandbox.get(POD_GROUP, "default", "gone-waits").get("status", {}).get("conditions"))
    texts = {"gone-"}
    for kind in (JOB, POD, POD_GROUP, QUEUE, NODE):
        for meta in (each.metadata for each in runtime.cache.store(kind).all() if "gone-" in each.key):
            texts.add(meta.uid)
            if not meta.controller:
                sandbox.delete(kind, meta.namespace, meta.name)
    for kind in (QUEUE, NODE):
        await_watch(runtime.cache, kind)
    add_gang(sandbox, "next")

    def forgotten():
        # No publisher takes the reports here. The memo has a fixed size, and the backlog keeps its last key.
        scheduling = runtime._scheduling
        bounded = [scheduling._engine._memo, scheduling.reporter._backlog._oldest]
        found = mentions(runtime, texts, apart_from=[sandbox, runtime._publishing, *bounded])
        assert not found, "\n".join(sorted(found))
        return True

    eventually(forgotten, timeout=30)


def test_forbidden_secrets_hold_up_only_the_jobs_that_use_them(sandbox, runtime, monkeypatch):
    asked = set()

    def guarded(verb, call):
        def guard(kind, *rest, **how):
            if kind is SECRET:
                asked.add(verb)
                raise Refused(403, "secrets is forbidden")
            return call(kind, *rest, **how)

        return guard

    for verb in ("list", "watch", "get", "create"):
        monkeypatch.setattr(sandbox, verb, guarded(verb, getattr(sandbox, verb)))
    add_node(sandbox, "n")
    tasks = [{"name": "w", "replicas": 1, "template": {"spec": pod_spec(restartPolicy="Never")}}]
    for name, plugins in {"keyed": {"ssh": []}, "plain": {"svc": []}}.items():
        spec = {"tasks": tasks, "plugins": plugins}
        sandbox.create(JOB, {"metadata": {"namespace": "default", "name": name}, "spec": spec})
    runtime.start()

    eventually(
        lambda: [pod.key for pod in runtime.cache.store(POD).all() if pod.spec.node_name] == ["default/plain-w-0"]
    )
    eventually(lambda: "secrets is forbidden" in str(sandbox.get(JOB, "default", "keyed").get("status")))
    assert asked == {"create"}


@pytest.mark.parametrize("restart", [False, True])
def test_a_tenants_running_job_stays_in_its_queue_whatever_its_group_says(sandbox, runtime, restart, request):
    add_node(sandbox, "n", gpus=16)
    for name in ("first", "second"):
        spec = {"capability": {"nvidia.com/gpu": 8}, "allowedNamespaces": ["default"]}
        sandbox.create(QUEUE, {"metadata": {"name": name, "labels": {"pumice.dev/tenant": "lab"}}, "spec": spec})
    add_gang(sandbox, "first", gpus=8, queue="first")
    runtime.start()
    eventually(lambda: node_of(sandbox, "first-0"))

    if restart:
        runtime.stop()
        spec = sandbox.get(POD_GROUP, "default", "first")["spec"] | {"queue": "second"}
        sandbox.delete(POD_GROUP, "default", "first")
        sandbox.create(POD_GROUP, {"metadata": {"namespace": "default", "name": "first"}, "spec": spec})
        successor = Runtime(sandbox, identity="b", config_file=ConfigFile(None))
        request.addfinalizer(successor.stop)
        successor.start()
    else:
        sandbox.patch(POD_GROUP, "default", "first", {"spec": {"queue": "second"}})
    add_gang(sandbox, "second", gpus=8, queue="first")

    assert outcome(sandbox) is None
    sandbox.delete(POD, "default", "first-0")
    assert eventually(lambda: node_of(sandbox, "second-0")) == "n"
