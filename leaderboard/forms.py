from collections.abc import Mapping
from typing import Any

from django import forms

from leaderboard.details import Visibility, tidy
from leaderboard.models import Submission
from scoring.protocol import Values


class EntryForm(forms.ModelForm):
    visibility = forms.ChoiceField(
        widget=forms.RadioSelect,
        initial=Visibility.PRIVATE,
        choices=[(each.value, each.meaning) for each in Visibility],
        help_text="You can change this at any time.",
    )

    class Meta:
        model = Submission
        fields = Submission.DETAILS
        widgets = {"description": forms.Textarea({"rows": 3})}
        help_texts = {
            "description": "Shown on anonymous entries too, so leave your names out of it.",
            "paper_url": "A web address, an arXiv number or a DOI.",
        }

    def __init__(self, data: Mapping[str, str] | None = None, **options: Any) -> None:
        super().__init__(data and {name: tidy(name, data[name]) for name in data}, **options)

    def optional_fields(self) -> list[forms.BoundField]:
        return [field for field in self if not field.field.required]


class SubmitForm(EntryForm):
    """Only shown. Its script sends the file and these details through the API."""

    values = forms.ChoiceField(
        label="The predictions are",
        widget=forms.RadioSelect,
        initial=Values.LOGITS,
        choices=[
            (Values.LOGITS.value, "Logits: the model's raw output"),
            (Values.PROBABILITIES.value, "Probabilities, or a 0/1 mask"),
        ],
    )
