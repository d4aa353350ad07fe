"""Forms on pages that may be old: opened long ago, or brought back by the browser's Back."""

from typing import Any, TypeVar

from django import forms
from django.contrib import messages
from django.forms.renderers import DjangoTemplates
from django.http import HttpRequest

from leaderboard.details import tidy

Form = TypeVar("Form", bound=forms.BaseForm)


class FreshField(forms.BoundField):
    """After Back, a browser would put old ticks and choices into the newly loaded page."""

    def build_widget_attrs(self, attrs: Any, widget: Any = None) -> Any:
        own = {"autocomplete": (widget or self.field.widget).attrs.get("autocomplete", "off")}
        return super().build_widget_attrs(attrs, widget) | own


class Renderer(DjangoTemplates):
    """For every form of the site, the admin's too."""

    bound_field_class = FreshField


class _EditedField(FreshField):
    """It has three values: the one that its page showed, the one sent, and the one stored now."""

    @property
    def changed_elsewhere(self) -> bool:
        hidden, form = self.field.hidden_widget(), self.form
        shown = hidden.value_from_datadict(form.data, form.files, self.html_initial_name)
        stored = tidy("", self.initial)
        return all(self.field.has_changed(stored, tidy("", each)) for each in (shown, self.data))

    def news(self) -> str:
        value = self.initial
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, list):
            value = ", ".join(map(str, value))
        now = "is empty" if value in (None, "") else f"is \u201c{value}\u201d"
        return f"{self.label} has been changed since this page was loaded, and {now} now."

    def as_hidden(self, attrs: Any = None, **options: Any) -> Any:
        if not self.form.has_error(self.name, "conflict"):
            return super().as_hidden(attrs, **options)
        # The page names the stored value now, so saving once more replaces it.
        stored = self.field.prepare_value(self.initial)
        return self.field.hidden_widget().render(self.html_initial_name, stored)


def keep_only_changes(form_class: type[Form], request: HttpRequest) -> type[Form]:
    """The page remembers what it showed, so that saving it undoes nobody else's later change."""

    class OnlyChanges(form_class):  # type: ignore[valid-type,misc]
        bound_field_class = _EditedField

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options)
            for field in self.fields.values():
                field.show_hidden_initial = not field.disabled

        def clean(self) -> dict[str, Any]:
            super().clean()
            for field in (field for field in self if field.changed_elsewhere):
                if field.name in self.changed_data:
                    text = f"{field.news()} Nothing is saved yet. Save again to replace it."
                    self.add_error(field.name, forms.ValidationError(text, "conflict"))
                else:
                    messages.warning(request, f"{field.news()} That change is kept.")
            return {k: v for k, v in self.cleaned_data.items() if k in self.changed_data}

    return OnlyChanges
