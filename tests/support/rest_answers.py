"""Answers of the REST API, for the terminal's tests."""

AT = "2030-01-01T00:00:00Z"


def page(*rows, count=None, more=False):
    return {"count": count or len(rows), "next": "next" if more else None, "results": list(rows)}


def job(name="train", state="running", namespace="lab", **fields):
    names = {"namespace": namespace, "name": name, "title": name, "kind": "Job", "uid": f"uid-{name}"}
    times = {"created_at": AT, "started_at": AT, "ended_at": None}
    return names | times | {"state": state, "user": "pumice:olga", "queue": "lab", "gpus": 8} | fields


def outcome(kind="failed", **fields):
    return {"kind": kind, "message": f"A pod {kind}.", "at": AT, "pod": "train-w-0", "container": "main"} | fields


def why(**fields):
    verdict = {"starts": True, "never": False, "reasons": [], "place": None, "remedies": []}
    return {"namespace": "lab", "name": "train", "queue": "lab", "snapshot_at": AT} | verdict | fields


def reason(message):
    return {"code": "QueueLimit", "stage": "queue", "title": "Quota", "permanent": False} | dict.fromkeys(
        ("summary", "message"), message
    )
