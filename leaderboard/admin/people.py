from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin
from django.http import HttpRequest

from leaderboard.admin.base import AuditedAdmin
from leaderboard.admin.entries import flag_action
from leaderboard.models import Team, User
from leaderboard.services import accounts, audit
from leaderboard.views.common import attempt, user_of


@admin.register(User)
class AccountAdmin(AuditedAdmin, UserAdmin):
    list_display = ["username", "email", "is_staff", "is_active", "date_joined"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("leaderboard.delete_user") and obj != request.user

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        response = super().user_change_password(request, id, form_url)
        if request.method == "POST" and response.status_code == 302:
            audit.record(user_of(request), "set the password", User.objects.get(pk=id))
            messages.info(request, "Their personal tokens are revoked.")
        return response

    def log_deletions(self, request: HttpRequest, queryset: Any) -> list[Any]:
        """Django's own log would keep the name."""
        for user in queryset:
            audit.record(user_of(request), "deleted", user)
        return []

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        attempt(request, lambda: accounts.delete_account(obj))


@admin.register(Team)
class TeamAdmin(AuditedAdmin):
    list_display = ["name", "members", "suspended", "created_at"]
    list_filter = ["suspended"]
    search_fields = ["name", "memberships__user__username"]
    readonly_fields = ["members"]
    actions = [
        flag_action("suspended", True, "Suspend"),
        flag_action("suspended", False, "Reinstate"),
    ]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("memberships__user")

    def members(self, team: Team) -> str:
        return ", ".join(membership.user.username for membership in team.memberships.all())
