"""How the gateway and Django agree on a long request body before any of it is read."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

TUS_CONTENT_TYPE = "application/offset+octet-stream"
# Keys in a request's META. A client cannot set them, as its headers all start with HTTP_.
ASKING = "etide.asking"
RECEIVED = "etide.received"
MOST_BYTES = "Most-Bytes"


def is_asking(request: HttpRequest) -> bool:
    """Whether this request has no body yet, and wants `go_on` or a refusal."""
    return ASKING in request.META


def go_on(most_bytes: int) -> HttpResponse:
    """The gateway will receive the body, and then make the request again."""
    return HttpResponse(status=HTTPStatus.CONTINUE, headers={MOST_BYTES: most_bytes})


def declared_length(request: HttpRequest) -> int:
    """Zero for a chunked body that has not arrived yet."""
    return int(request.META.get("CONTENT_LENGTH") or 0)
