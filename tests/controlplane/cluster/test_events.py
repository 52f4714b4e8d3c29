from datetime import UTC, datetime

from controlplane.cluster.events import MAX_MESSAGE_BYTES, EventRecorder, event_body
from scheduler.manifests.kinds import EVENT, QUEUE
from tests.support.submissions import stored_job


def queue_event(name="lab", message="Full"):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    return event_body(QUEUE, "", name, "u", type="Normal", reason="Why", message=message, component="c", now=now)


def test_an_event_fits_kubernetes_limits():
    event = queue_event("q" * 253, "é" * 2000)

    assert len(event["message"].encode()) <= MAX_MESSAGE_BYTES
    assert len(event["metadata"]["name"]) <= 253
    assert event["metadata"]["namespace"] == "default"
    assert "namespace" not in event["involvedObject"]


def test_two_events_at_one_instant_have_two_names():
    assert queue_event(message="a")["metadata"]["name"] != queue_event(message="b")["metadata"]["name"]


def test_a_refused_event_is_dropped(sandbox):
    recorder = EventRecorder(sandbox, "test")

    recorder.record(stored_job(metadata={"namespace": "gone"}), "Warning", "Why", "Lost")
    recorder.record(stored_job(), "Warning", "Why", "Kept")

    assert len(sandbox.list(EVENT).items) == 1
