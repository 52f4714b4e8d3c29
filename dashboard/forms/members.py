"""Inviting and adding people, and making an account to join."""

from typing import Any

from django import forms

from controlplane.db.tenants.models import MemberRole
from dashboard.forms.accounts import PASSWORD_RULE
from dashboard.forms.base import NamesField, ServiceForm, name_input


def _new_password(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput(attrs={"autocomplete": "new-password"})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class InviteForm(ServiceForm):
    note = forms.CharField(label="For whom", required=False, help_text="A note, to tell your invitations apart.")
    role = forms.ChoiceField(
        choices=MemberRole,
        initial=MemberRole.MEMBER,
        help_text="Members run jobs. Owners also manage queues and people, and ask for quota.",
    )


class AddMemberForm(ServiceForm):
    username = forms.CharField(widget=name_input())
    role = forms.ChoiceField(choices=MemberRole, initial=MemberRole.MEMBER)


class GroupsForm(ServiceForm):
    owner_groups = NamesField(label="Groups of owners", spaces_separate=False)
    member_groups = NamesField(
        label="Groups of members", spaces_separate=False, help_text="As the identity provider names them, with commas."
    )

    def differs(self, name: str) -> bool:
        return str(self.data.get(name, "")) != ", ".join(self.initial[name])


class RegisterForm(ServiceForm):
    username = forms.CharField(widget=forms.TextInput(attrs={"autocomplete": "username", "autocapitalize": "none"}))
    password = _new_password("Password", PASSWORD_RULE)
    password_again = _new_password("Password again")

    def clean(self) -> dict[str, Any]:
        if not self.errors and self.cleaned_data["password"] != self.cleaned_data["password_again"]:
            self.add_error("password_again", "The two passwords differ.")
        return self.cleaned_data
