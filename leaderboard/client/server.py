"""The API, with patience for dropped connections and restarts."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx

from leaderboard.client.errors import ServerError
from scoring.errors import InputError

Result = TypeVar("Result")
PATIENCE_SECONDS = 600
# 460 is a chunk that was damaged on its way.
_PASSING = {408, 429, 460, 500, 502, 503, 504, 507}


class Server(httpx.Client):
    def __init__(self, site: str, token: str | None, notify: Callable[[str], None]) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("That is not a token. Copy it again from your account page.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(
            base_url=f"{site}/api/v1/", headers=headers, timeout=httpx.Timeout(90, connect=10)
        )
        self.site, self.notify = site, notify
        self._reached = False

    def persist(self, step: Callable[[], Result]) -> Result:
        """Repeat a step through an outage. A site that never answered is more likely a typo."""
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.25
        while True:
            try:
                return step()
            except (httpx.TransportError, ServerError) as error:
                if not self._reached or time.monotonic() > deadline:
                    silent = f"{self.site} is not answering ({error}). Check the address."
                    raise ServerError(
                        f"{error if isinstance(error, ServerError) else silent} If you run the "
                        "command again, it continues where it stopped."
                    ) from error
                if pause == 1:
                    self.notify(f"Trying again: {error}")
                time.sleep(pause)
                pause = min(2 * pause, 8)

    def checked(self, response: httpx.Response) -> httpx.Response:
        status = response.status_code
        if response.is_success:
            self._reached = True
            return response
        response.read()
        is_json = "json" in response.headers.get("Content-Type", "") and response.content
        answer = response.json() if is_json else {}
        detail = answer.get("detail", f"HTTP status {status}")
        if status == 401 and "Authorization" not in self.headers:
            detail = f"Not logged in. Run `etide login {self.site}`."
        if status == 404 and "kind" not in answer:  # the site has said nothing of its own
            detail = f"{response.url} was not found. Check the address and the name."
        raise (ServerError if status in _PASSING else InputError)(str(detail))

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self.persist(lambda: self.checked(self.request(method, path, **options)))

    def fetch(self, path: str) -> Any:
        return self.call("GET", path).json()

    def benchmark(self, slug: str) -> dict[str, Any]:
        benchmarks = {benchmark["slug"]: benchmark for benchmark in self.fetch("benchmarks")}
        if slug not in benchmarks:
            raise InputError(f"There is no benchmark {slug!r}. There are: {', '.join(benchmarks)}.")
        return benchmarks[slug]

    def entry(self, key: str) -> dict[str, Any]:
        entry = self.fetch(f"entries/{key}")
        return entry | {"url": self.site + entry["url"]}
