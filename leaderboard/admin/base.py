from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from leaderboard.editing import keep_only_changes
from leaderboard.errors import USER_FACING, in_words
from leaderboard.services import audit
from leaderboard.views.common import user_of


def admin_url(row: Model) -> str:
    return reverse(f"admin:leaderboard_{row._meta.model_name}_change", args=[row.pk])


def admin_link(row: Model) -> str:
    return format_html('<a href="{}">{}</a>', admin_url(row), row)


def _change(form: Any, name: str) -> str:
    """With its values, unless they are free text, which may be personal."""
    field, old, new = form.fields[name], form.initial.get(name), form.cleaned_data[name]
    if isinstance(field, forms.TypedChoiceField):
        labels: dict[Any, Any] = dict(field.choices)  # type: ignore[arg-type]
        return f"{field.label}: \u201c{labels[old]}\u201d to \u201c{labels[new]}\u201d"
    return str(field.label) if isinstance(new, str | QuerySet) else f"{field.label}: {old} to {new}"


class AuditedAdmin(admin.ModelAdmin):
    """Edits go to the audit log. Nothing is added or deleted unless a subclass says how."""

    list_per_page = 50
    show_full_result_count = False
    change_form_template = "admin/with_tools.html"
    # Buttons on a row's page: the name of a method (request, row), and its label.
    tools: dict[str, str] = {}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_form(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        return keep_only_changes(super().get_form(request, *args, **options), request)

    def save_model(self, request: HttpRequest, obj: Model, form: Any, change: bool) -> None:
        if not form.changed_data:
            return
        columns = {field.name for field in obj._meta.concrete_fields}
        obj.save(update_fields=columns & set(form.changed_data))
        self.record_edit(request, obj, form)

    def record_edit(self, request: HttpRequest, row: Model, form: Any) -> None:
        changes = "; ".join(map(partial(_change, form), form.changed_data))
        audit.record(user_of(request), "edited", row, changes)

    def get_urls(self) -> list[URLPattern]:
        prefix = f"leaderboard_{self.opts.model_name}"
        return [
            path(f"<int:pk>/{tool}/", self._tool_view(tool), name=f"{prefix}_{tool}")
            for tool in self.tools
        ] + super().get_urls()

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        extra = {"tools": self.tools_for(context["original"]), "show_save_and_add_another": False}
        return super().render_change_form(request, context | extra, *args, **kw)

    def tools_for(self, row: Any) -> dict[str, str]:
        return self.tools

    def require_change(self, request: HttpRequest) -> None:
        if not self.has_change_permission(request):
            raise PermissionDenied

    def form_page(
        self,
        request: HttpRequest,
        form: forms.BaseForm,
        act: Callable[[dict[str, Any]], Model],
        title: str,
        template: str = "admin/form_page.html",
        **context: Any,
    ) -> HttpResponse:
        """Show a form; once it is valid, act on it and go to the page of the row that results."""
        if form.is_valid():
            try:
                return redirect(admin_url(act(form.cleaned_data)))
            except USER_FACING as error:
                form.add_error(None, in_words(error))
        return self.page(request, template, title, form=form, **context)

    def page(self, request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
        shared = self.admin_site.each_context(request) | {"title": title, "opts": self.opts}
        return render(request, template, shared | context)

    def _tool_view(self, tool: str) -> Any:
        def view(request: HttpRequest, pk: int) -> HttpResponse:
            self.require_change(request)
            return getattr(self, tool)(request, get_object_or_404(self.model, pk=pk))

        return self.admin_site.admin_view(view)
