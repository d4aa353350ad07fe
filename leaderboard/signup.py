from typing import Any

from django import forms
from django.http import HttpRequest

from leaderboard.confirmations import ConfirmationForm
from leaderboard.models import Notice


class TermsForm(ConfirmationForm):
    """django-allauth adds this to its sign-up form."""

    field_order = ["username", "email", "password1", "password2", "accepts_terms"]
    stale_message = "The terms have changed since this page was loaded. Please read them again."

    def __init__(self, *args: Any, **options: Any) -> None:
        self.terms = Notice.objects.filter(kind=Notice.Kind.TERMS).first()
        super().__init__(*args, get_state=lambda: self.terms and self.terms.text, **options)
        if self.terms:
            self.fields["accepts_terms"] = forms.BooleanField(label="I accept these terms")

    def require_shown_state(self) -> None:
        if self.terms:
            super().require_shown_state()

    def signup(self, request: HttpRequest, user: Any) -> None:
        """There is nothing to store: no account is made unless they are accepted."""
