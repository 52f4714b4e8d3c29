"""Keeps one object on which the engine fails from stopping every engine after it."""

from scheduler.engine.live import Engine
from scheduler.manifests.meta import Manifest, Unreadable


def put_or_set_aside(engine: Engine, obj: Manifest, indigestible: dict[str, str]) -> Manifest:
    """Returns what it put. If the engine raises, `indigestible` gets the object's version, by uid, for the next."""
    meta = obj.metadata
    if indigestible.get(meta.uid) == meta.resource_version and not isinstance(obj, Unreadable):
        obj = Unreadable(metadata=meta, manifest_type=type(obj), error="the scheduler failed on it; see its log")
    try:
        engine.put(obj)
    except Exception as error:
        indigestible[meta.uid] = meta.resource_version
        error.add_note(f"{type(obj).__name__} {obj.key} is set aside until it changes")
        raise
    return obj
