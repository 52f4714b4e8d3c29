"""Running a job again."""

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS

from dashboard.forms.base import ServiceForm, name_input


class RerunForm(ServiceForm):
    name = forms.CharField(label="Name of the new job", max_length=253, widget=name_input())

    def refuse(self, key: str, message: str) -> None:
        """A Job's faults come by their paths in its manifest."""
        if key == "metadata.name":
            self.add_error("name", message[:1].upper() + message[1:])
        else:
            self.add_error(None, message if key == NON_FIELD_ERRORS else f"{key}: {message}")
