from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import ValidationError

from leaderboard.api import benchmarks, submissions, tus
from leaderboard.api.error_kinds import get_error_kind
from leaderboard.errors import USER_FACING, RefusalError, by_field, explain, status_of
from leaderboard.storage import NoRoomError, space

api = NinjaAPI(
    title="Etide Eval",
    version="1",
    urls_namespace="api",
    description=(
        "Boards and public entries need no login. For the rest, create a token on your account "
        'page and send it as `Authorization: Bearer TOKEN`. Errors are `{"detail": ...}`.'
    ),
    # Swagger UI would otherwise show a badge fetched from another host.
    docs=Swagger(settings={"validatorUrl": None}),
)
for module in (benchmarks, submissions, tus):
    api.add_router("", module.router)


def _refuse(request: HttpRequest, error: Exception) -> HttpResponse:
    body = {"detail": explain(error), "fields": by_field(error), "kind": get_error_kind(error)}
    return api.create_response(request, body, status=status_of(error))


for kind in USER_FACING:
    api.exception_handler(kind)(_refuse)


@api.exception_handler(OperationalError)
def _database_away(request: HttpRequest, error: Exception) -> HttpResponse:
    silent = RefusalError("The database does not answer. Try again.", 503)
    return _refuse(request, NoRoomError() if space.is_full() else silent)


@api.exception_handler(ValidationError)
def _malformed(request: HttpRequest, error: ValidationError) -> HttpResponse:
    fields = {str(fault["loc"][-1]): f"{fault['msg']}." for fault in error.errors}
    detail = " ".join(f"{name}: {text}" for name, text in fields.items())
    return api.create_response(request, {"detail": detail, "fields": fields}, status=422)
