"""Signing in and choosing a password."""

from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm, SetPasswordForm

from controlplane.accounts.middleware import client_address
from controlplane.accounts.models import User
from controlplane.accounts.services import check_password_sign_in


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
        self.fields["new_password1"].help_text = "At least 10 characters; not a common password, nor only digits."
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
