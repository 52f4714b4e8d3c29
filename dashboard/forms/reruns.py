"""Running a job again."""

from django import forms

from dashboard.forms.base import name_input


class RerunForm(forms.Form):
    name = forms.CharField(label="Name of the new job", max_length=253, widget=name_input())
