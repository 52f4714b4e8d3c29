"""Everything that is stored, in the database and the cluster, and which of it belongs to one tenant."""

import json

from django.apps import apps
from django.contrib.sessions.models import Session

from controlplane.db.accounts.models import SignInAttempt
from controlplane.db.mirror.models import Revision
from scheduler.manifests.kinds import KINDS

#: What merely asking may change.
_BOOKKEEPING_MODELS = (Session, SignInAttempt, Revision)
_BOOKKEEPING_COLUMNS = ("last_used_at", "last_login")


def take(cluster):
    """Every row and object, by its type and key."""
    return _read(apps.get_models(), KINDS, cluster)


def retake(stored, statements, cluster):
    """Reads again only the tables that the SQL statements name, and the cluster unless it is None."""
    models = [model for model in apps.get_models() if any(model._meta.db_table in sql for sql in statements)]
    kinds = KINDS if cluster else ()
    stale = {*models, *kinds}
    return {key: value for key, value in stored.items() if key[0] not in stale} | _read(models, kinds, cluster)


def marked(stored, mark):
    """The part that has the mark in it, or refers to a row that does."""
    found = {key for key, value in stored.items() if mark in repr(value).lower()}
    while more := {key for key in stored.keys() - found if found.intersection(_references(key, stored[key]))}:
        found |= more
    return {key: stored[key] for key in found}


def differences(before, after):
    """What was added, changed or removed, in words."""
    keys = (key for key in before | after if before.get(key) != after.get(key))
    return [f"{before.get(key)} became {after.get(key)}" for key in keys]


def _read(models, kinds, cluster):
    stored = {}
    for model in models:
        if model not in _BOOKKEEPING_MODELS:
            columns = [each.attname for each in model._meta.concrete_fields if each.name not in _BOOKKEEPING_COLUMNS]
            stored |= {(model, row["pk"]): row for row in model._base_manager.values("pk", *columns)}
    for kind in kinds:
        for document in map(json.loads, cluster.list(kind).items):
            stored[kind, document["metadata"]["uid"]] = document
    return stored


def _references(key, row):
    fields = key[0]._meta.concrete_fields if isinstance(key[0], type) else ()
    return [(field.related_model, row[field.attname]) for field in fields if field.is_relation]
