"""Adding a webhook."""

from django import forms

from controlplane.db.notices.models import DEFAULT_WAIT_MINUTES, JobEvent
from dashboard.forms.base import ServiceForm


class WebhookForm(ServiceForm):
    url = forms.CharField(label="URL", widget=forms.URLInput(attrs={"spellcheck": "false"}))
    events = forms.MultipleChoiceField(
        label="Send when",
        choices=JobEvent,
        initial=JobEvent.values,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    wait_minutes = forms.IntegerField(label="Minutes that count as too long", initial=DEFAULT_WAIT_MINUTES)
