"""The audit log. Its rows are only ever added."""

from typing import Any, NamedTuple

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from controlplane.db.tenants.models import Tenant
from scheduler.manifests.names import MODEL_KEY


class FieldChange(NamedTuple):
    #: Dotted, such as `capability.cpu`.
    field: str
    before: Any
    after: Any

    @property
    def label(self) -> str:
        return self.field.replace(f".{MODEL_KEY}", " of ")


class AuditEntry(models.Model):
    at = models.DateTimeField(default=timezone.now, db_index=True)
    #: Names, since an entry outlives what it names.
    actor = models.TextField(db_index=True)
    action = models.TextField()
    kind = models.TextField()
    name = models.TextField()
    tenant_name = models.TextField("tenant", blank=True, db_index=True)
    #: Decides who sees the entry: a later tenant of the same name does not.
    tenant = models.ForeignKey(Tenant, models.SET_NULL, null=True, related_name="+")
    before = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    after = models.JSONField(null=True, encoder=DjangoJSONEncoder)

    class Meta:
        ordering = ["-at", "-pk"]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.kind} {self.name}"

    @property
    def differences(self) -> list[FieldChange]:
        before, after = _flat(self.before), _flat(self.after)
        fields = (field for field in before | after if before.get(field) != after.get(field))
        return [FieldChange(field, before.get(field), after.get(field)) for field in sorted(fields)]


def _flat(value: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {} if value in (None, "", []) else {path: value}
    parts = (_flat(each, f"{path}.{key}" if path else key) for key, each in value.items())
    return {field: leaf for part in parts for field, leaf in part.items()}
