"""The address of a board holds the reader's view and selection. Everything else follows it."""

from typing import Any, Literal
from urllib.parse import urlencode

import pydantic
from django.core.exceptions import BadRequest
from django.http import QueryDict
from pydantic import BaseModel, Field

from leaderboard.queries import boards
from scoring.results.columns import COLUMNS, SLICE
from scoring.results.metrics import METRICS, RANKING, Group

# Every link of a page repeats them.
MOST_SELECTED = 50


class BoardQuery(BaseModel):
    """A view of a board, for pages, exports and the API alike."""

    board: Literal["public", "final"] | None = Field(None, description="`public` if not given.")
    reading: Literal["paper", "recipe"] = "paper"
    show: Literal["all", "best"] = Field("all", description="`best` gives each team's best.")
    slice: str = Field("", max_length=200, description="One of `slice_names`, to order by.")
    sort: Literal[tuple(COLUMNS)] | None = Field(None, description="The slice, or else aIoU.")  # type: ignore[valid-type]
    metrics: Group = Field(Group.PAPER, description="The columns of a page or a LaTeX table.")
    order: Literal["best", "worst"] = "best"
    q: str = Field("", max_length=100, description="Words of a method's or a team's name.")
    page: int = Field(1, ge=1, le=1_000_000, description=f"{boards.PAGE_SIZE} entries each.")

    def view(self) -> boards.View:
        recipe = self.reading == "recipe"
        in_slice = "" if recipe else self.slice  # the recipe has no slices
        sort = self.sort or (SLICE.key if in_slice else RANKING.key)
        in_every_group = sort in (RANKING.key, SLICE.key)
        return boards.View(
            final=self.board == "final",
            recipe=recipe,
            best_only=self.show == "best",
            group=self.metrics if in_every_group else COLUMNS[sort].group,
            slice=in_slice,
            sort=sort,
            flip=self.order == "worst",
            search=self.q,
            page=self.page,
        )


class Address(BoardQuery):
    """With what only pages have."""

    # The selected entries, in the order of their selection.
    e: tuple[str, ...] = ()
    # What the charts show.
    metric: Literal[tuple(METRICS)] | None = None  # type: ignore[valid-type]
    cost: str = Field("", max_length=200)

    @classmethod
    def read(cls, query: QueryDict) -> "Address":
        # `drop` comes from a button that removes an entry without JavaScript.
        keys = [key for key in dict.fromkeys(query.getlist("e")) if key != query.get("drop")]
        try:
            return cls.model_validate({**query.dict(), "e": keys[:MOST_SELECTED]})
        except pydantic.ValidationError as error:
            raise BadRequest("This is not a view of the board.") from error

    def fields(self, **changes: Any) -> list[tuple[str, Any]]:
        """With some changes, and on the first page unless they say otherwise."""
        changed = self.model_copy(update={"page": 1} | changes).model_dump(exclude_defaults=True)
        keys = changed.pop("e", ())
        return [*changed.items(), *(("e", key) for key in keys)]

    def link(self, **changes: Any) -> str:
        return "?" + urlencode(self.fields(**changes))

    def without(self, key: str) -> str:
        return self.link(page=self.page, e=tuple(other for other in self.e if other != key))
