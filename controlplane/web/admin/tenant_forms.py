"""The admin's forms for tenants and quotas. They only read what was typed; the services judge it."""

from typing import Any

from django import forms

from controlplane.db.tenants.models import AMOUNT_FIELDS, EACH_USER
from controlplane.web.admin.base import ServiceForm
from controlplane.web.fields import AmountsField
from controlplane.web.time_fields import TimeFields

QUEUE_FIELDS = (*AMOUNT_FIELDS, EACH_USER, "parent", "weight", "priority", "reclaimable")


class NameLinesField(forms.CharField):
    """One name on each line. It starts from a list, and cleans to one."""

    def __init__(self, meaning: str, label: str | None = None) -> None:
        widget = forms.Textarea({"rows": 2})
        super().__init__(required=False, label=label, help_text=f"{meaning} One a line.", widget=widget)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [name for line in (value or "").splitlines() if (name := line.strip())]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(data) != list(initial or ()))


class AmountsForm(ServiceForm):
    capability = AmountsField("The most that it may use. A GPU model that is not named has no limit of its own.")
    deserved = AmountsField("Its share; beyond this it borrows.")
    guarantee = AmountsField("Kept for it even when idle.")


class NewTenantForm(AmountsForm):
    namespaces = NameLinesField("Those that are missing are made. A new tenant with none gets one of its own name.")
    groups = NameLinesField("They may manage NamespaceQueues with kubectl.", "Kubernetes groups")
    priority_classes = NameLinesField("Those that its jobs may name.")
    service_accounts = NameLinesField("Those that its submitted jobs may run as, beside “default”.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance._state.adding:
            self.initial["queue_suspended"] = True


class TenantForm(NewTenantForm):
    seen_version = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["namespaces"] = self.instance.namespace_names
        self.initial["seen_version"] = self.instance.resource_version


class QuotaForm(AmountsForm, TimeFields):
    user_capability = AmountsField("The most that each user may use.", label="Each user")
    parent = forms.CharField(required=False, help_text="The Queue above it, if not root.")
    weight = forms.IntegerField(initial=1)
    priority = forms.IntegerField(initial=0)
    reclaimable = forms.BooleanField(initial=True, required=False, help_text="Others may take back what it borrows.")
    seen_version = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk and (queue := self.instance.queue):
            self.initial.update({field: getattr(queue, field) for field in QUEUE_FIELDS} | queue.times)
            self.initial["seen_version"] = queue.resource_version
        if self.instance.is_default:
            self.fields["is_default"].disabled = True
            self.fields["is_default"].help_text += " To change that, make another quota the default."

    def _get_validation_exclusions(self) -> set[str]:
        # Django would refuse a second default, where the service moves the mark.
        return {*super()._get_validation_exclusions(), "is_default"}  # type: ignore[misc]


class DecisionForm(ServiceForm):
    decision = forms.ChoiceField(choices=[("approve", "Approve"), ("decline", "Decline")], widget=forms.RadioSelect)
    note = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}), help_text="The tenant can read it.")
