"""Waiting for other threads and processes."""

import json
import time


def eventually(check, timeout=10):
    """Calls `check` until it returns something truthy, and returns that. An AssertionError counts as not yet."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while True:
        late = time.monotonic() > deadline
        try:
            result = check()
        except AssertionError:
            if late:
                raise
        else:
            if result:
                return result
            assert not late, f"still {result!r} after {timeout} s"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def await_watch(cache, kind):
    """Until the cache has every write to the kind. Watches keep no order between kinds, so a pod that is made after a
    node's change may be seen before it."""

    def is_current():
        stored = (json.loads(bytes(each))["metadata"]["resourceVersion"] for each in cache.cluster.list(kind).items)
        return set(stored) == {each.metadata.resource_version for each in cache.store(kind).all()}

    eventually(is_current)
