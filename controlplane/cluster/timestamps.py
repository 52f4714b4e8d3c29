"""Times as the API writes them."""

import time


def timestamp(seconds: float | None = None) -> str:
    """RFC 3339 in whole seconds. Now, by default."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() if seconds is None else seconds))
