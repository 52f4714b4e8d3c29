"""JSON merge patches (RFC 7386)."""

from typing import Any

from scheduler.manifests.meta import Json, ManifestError

MAX_DEPTH = 100


def merged(target: Any, patch: Any, depth: int = 0) -> Any:
    """Shares what it leaves unchanged. Nulls go inside lists too, as on an API server. Raises ManifestError."""
    if depth > MAX_DEPTH:
        raise ManifestError("", f"the patch is nested more than {MAX_DEPTH} levels deep")
    if isinstance(patch, list):
        return [merged(None, item, depth + 1) for item in patch]
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value, depth + 1)
    return result


def difference(old: Json, new: Json) -> Json:
    """The patch that turns one into the other."""
    patch: Json = dict.fromkeys(key for key in old if key not in new)
    for key, value in new.items():
        if old.get(key) != value:
            patch[key] = (
                difference(old[key], value) if isinstance(old.get(key), dict) and isinstance(value, dict) else value
            )
    return patch
