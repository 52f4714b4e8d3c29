"""Reservations, with times in hours from a fixed moment."""

from datetime import UTC, datetime

NOW = datetime(2027, 1, 4, 8, tzinfo=UTC).timestamp()
HOUR = 3600


def moment(hours, now=NOW):
    return datetime.fromtimestamp(int(now + hours * HOUR), UTC).isoformat().replace("+00:00", "Z")


def reservation(name, begins=2, ends=4, *, age=0, now=NOW, status=None, **spec):
    return {
        "apiVersion": "pumice.dev/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": name, "uid": name, "creationTimestamp": moment(-1 - age, now)},
        "spec": {"start": moment(begins, now), "end": moment(ends, now), **spec},
        "status": status or {},
    }
