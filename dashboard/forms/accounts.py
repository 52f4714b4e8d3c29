"""Signing in, choosing a password and making a token."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm, SetPasswordForm
from django.utils import timezone

from controlplane.db.accounts.models import Scope, User
from controlplane.services.credentials import check_password_sign_in
from controlplane.web.sign_in import client_address
from dashboard.forms.base import ServiceForm

PASSWORD_RULE = "At least 10 characters; not a common password, nor only digits."


class SignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.request and not self.errors:
            self.user_cache = check_password_sign_in(
                username=self.cleaned_data["username"],
                password=self.cleaned_data["password"],
                address=client_address(self.request),
            )
        return self.cleaned_data


class NewPasswordForm(SetPasswordForm):  # type: ignore[type-arg]
    def __init__(self, user: User, data: Any) -> None:
        super().__init__(user, data)
        self.fields["new_password1"].help_text = PASSWORD_RULE
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""


class ChangePasswordForm(NewPasswordForm):
    old_password = forms.CharField(
        label="Current password", strip=False, widget=forms.PasswordInput(attrs={"autocomplete": "current-password"})
    )
    field_order = ["old_password"]

    def clean_old_password(self) -> None:
        if not self.user.check_password(self.cleaned_data["old_password"]):
            raise forms.ValidationError("This is not your current password.")


class TokenForm(ServiceForm):
    name = forms.CharField(
        widget=forms.TextInput(attrs={"placeholder": "nightly training"}), help_text="What it is for."
    )
    scope = forms.ChoiceField(
        choices=[(Scope.READ, "Read only"), (Scope.WRITE, "Read and write")],
        help_text="A token never allows more than you may do.",
    )
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[(7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), (0, "Never")],
        coerce=int,
        initial=90,
    )

    def expires_at(self) -> datetime | None:
        return timezone.now() + timedelta(days=days) if (days := self.cleaned_data["days"]) else None
