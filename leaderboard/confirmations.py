"""A confirmation holds only for the state that its page showed."""

import hashlib
from collections.abc import Callable
from typing import Any

from django import forms


class ConfirmationForm(forms.Form):
    """Carries a digest of the state that the page showed, as returned by `get_state`."""

    shown_state = forms.CharField(widget=forms.HiddenInput, required=False)
    stale_message = "This page was out of date, so nothing was changed. Check it and confirm again."

    def __init__(self, *args: Any, get_state: Callable[[], object], **options: Any) -> None:
        super().__init__(*args, **options)
        self._get_state = get_state
        state_digest = self.initial["shown_state"] = self._compute_state_digest()
        self._submitted_digest = self.data.get("shown_state")
        if self.is_bound:
            # If the form is shown again, the page around it describes the current state.
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["shown_state"] = state_digest

    def clean(self) -> dict[str, Any] | None:
        self.require_shown_state()
        return super().clean()

    def require_shown_state(self) -> None:
        """Raise `ValidationError` and untick the checkboxes if the state has changed.

        Call this again in the transaction that acts on the confirmation.
        """
        if self._submitted_digest != self._compute_state_digest():
            for name, field in self.fields.items():
                if isinstance(field, forms.BooleanField):
                    self.data.pop(name, None)  # type: ignore[attr-defined]
            raise forms.ValidationError(self.stale_message)

    def _compute_state_digest(self) -> str:
        return hashlib.sha256(ascii(self._get_state()).encode()).hexdigest()
