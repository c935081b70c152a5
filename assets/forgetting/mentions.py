"""Finds a user's id in text, such as a warning, an error or a page."""

import json
import re
from typing import Any

_QUOTED = re.compile(r"""['"].*['"]""")
_HIDDEN = "[forgotten]"


class Mentions:
    """An id such as 42 is also a number in many messages. So only a quoted one is taken out."""

    def __init__(self, user_id: str) -> None:
        self.user_id = user_id
        # Quoting and escaping change no ASCII letter or digit, so any mention has this in it.
        self.plain_part = max(re.split(r"[^A-Za-z0-9-]", user_id), key=len)
        escaped = (json.dumps(user_id, ensure_ascii=each)[1:-1] for each in (True, False))
        forms = "|".join(map(re.escape, {user_id, repr(user_id)[1:-1], *escaped}))
        # Within a quoted line of a file, the id may follow a tab that is written as \t.
        self._word = re.compile(rf"(?:(?<![^\W_])|(?<=\\[tnr]))(?:{forms})(?![^\W_])")
        self._example = re.compile(rf"(?<=[:,] )(?:{forms})(?= in row \d)")  # of a failed check

    def found_in(self, text: str) -> bool:
        """Whether the id stands in `text` as a word, quoted or not."""
        return self._word.search(text) is not None

    def redacted(self, value: Any) -> Any:
        """A copy of JSON data without the quotations that hold the id, or rows that are theirs."""
        if isinstance(value, dict):
            return {key: self.redacted(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.redacted(each) for each in value if not self._is_their_row(each)]
        if isinstance(value, str) and self.found_in(value):
            return self._example.sub(_HIDDEN, _QUOTED.sub(self._hide, value))
        return value

    def _hide(self, quotation: re.Match[str]) -> str:
        return _HIDDEN if self.found_in(quotation[0]) else quotation[0]

    def _is_their_row(self, value: object) -> bool:
        """Dagster keeps each row of a preview as `{"data": {COLUMN: VALUE}}`."""
        row = value.get("data") if isinstance(value, dict) else None
        return isinstance(row, dict) and row.get("user_id") == self.user_id
