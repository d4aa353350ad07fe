"""An entry's details as people type them."""

import re
from typing import Any

from scoring.compatibility import StrEnum


class Visibility(StrEnum):
    PRIVATE = "private"
    PUBLIC = "public"
    ANONYMOUS = "anonymous"

    @property
    def meaning(self) -> str:
        return {
            Visibility.PRIVATE: "Private: only your team sees it",
            Visibility.PUBLIC: "Public: on the board, with your team\u2019s name",
            Visibility.ANONYMOUS: "Anonymous: on the board, without your team or links",
        }[self]


_SHORT_LINKS = {
    r"(?:arxiv:\s*)?(\d{4}\.\d{4,5}(?:v\d+)?|[a-z-]+/\d{7})(?:\s*\[[a-z.-]+\])?": (
        r"https://arxiv.org/abs/\1"
    ),
    r"(?:doi:\s*)?(10\.\d{4,9}/\S+)": r"https://doi.org/\1",
    r"([a-z0-9-]+(?:\.[a-z0-9-]+)+(?:/\S*)?)": r"https://\1",
}


def tidy(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A browser counts a line break as one character, and then sends two.
    text = value.replace("\r\n", "\n").strip()
    for pattern, link in _SHORT_LINKS.items() if name.endswith("_url") else ():
        if found := re.fullmatch(pattern, text, re.IGNORECASE):
            return found.expand(link)
    return text
