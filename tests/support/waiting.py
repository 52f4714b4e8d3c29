"""Waiting for other threads and processes."""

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
