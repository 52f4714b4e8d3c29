"""JSON merge patches (RFC 7386)."""

from typing import Any

from scheduler.manifests.meta import Json, ManifestError

MAX_DEPTH = 64


def merged(target: Any, patch: Any, depth: int = 0) -> Any:
    """Shares what it leaves unchanged. Raises ManifestError."""
    if not isinstance(patch, dict):
        return patch
    if depth > MAX_DEPTH:
        raise ManifestError("", f"the patch is nested more than {MAX_DEPTH} levels deep")
    old = target if isinstance(target, dict) else {}
    kept = {key: value for key, value in old.items() if key not in patch}
    return kept | {key: merged(old.get(key), value, depth + 1) for key, value in patch.items() if value is not None}


def difference(old: Json, new: Json) -> Json:
    """The patch that turns one into the other."""
    patch: Json = dict.fromkeys(key for key in old if key not in new)
    for key, value in new.items():
        if old.get(key) != value:
            patch[key] = (
                difference(old[key], value) if isinstance(old.get(key), dict) and isinstance(value, dict) else value
            )
    return patch
