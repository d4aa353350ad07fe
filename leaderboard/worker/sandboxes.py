from collections.abc import Callable

from leaderboard.models import Evaluation
from scoring.errors import UnavailableError
from scoring.sandbox.files import Limits, ModelFiles
from scoring.sandbox.parent import Child
from scoring.sandbox.running import Model, children_for


class Sandboxes:
    """Children are started ahead of their job, as they take half a second to get ready."""

    def __init__(self) -> None:
        self.cores = children_for(Limits())
        self._spares: list[Child] = []
        self._working: list[Child] = []
        # It stays loaded, as the next job is often the next piece of its run.
        self._last: tuple[object, Model] | None = None

    def refill(self, count: int = 0) -> None:
        for ended in [child for child in self._spares if not child.alive]:
            self._spares.remove(ended)
            ended.close()
        self._spares += [Child() for _ in range((count or self.cores) - len(self._spares))]

    def loaded(self, evaluation: Evaluation, read: Callable[[], ModelFiles]) -> Model:
        """In children that are confined, and that have had no other evaluation's model."""
        limits = evaluation.submission.benchmark.model_limits
        key = evaluation.submission.key, evaluation.pk, limits
        if self._last and self._last[0] == key and all(child.alive for child in self._working):
            return self._last[1]
        self.unload()
        self.cores = children_for(limits)
        self.refill(self.cores)
        self._working = [self._spares.pop() for _ in range(self.cores)]
        for child in self._working:
            _require_confined(child)
        self._last = key, Model(read(), limits, self._working)
        return self._last[1]

    def interrupt(self) -> None:
        """From any thread."""
        for child in self._working:
            child.kill()

    def unload(self) -> None:
        working, self._working, self._last = self._working, [], None
        for child in working:
            child.close()

    def obstacle(self) -> str:
        self.refill(1)
        try:
            _require_confined(self._spares[0])
        except UnavailableError as error:
            return str(error)
        return ""


def _require_confined(child: Child) -> None:
    if cause := child.why_unconfined():
        raise UnavailableError(f"The sandbox for models cannot be set up: {cause}.")
