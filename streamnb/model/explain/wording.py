"""What entries say: the JSON of each kind, in a user's words."""

from collections.abc import Iterator
from typing import NamedTuple

from streamnb.model.explain.writing import Phrases, Slot, escaped

Text = tuple[str | Slot, ...]

_MAIL_PARTS = {
    "subject": "the subject",
    "body": "the body",
    "sender": "the sender",
    "route": "the route",
    "headers": "the headers",
    "links": "the links",
    "attachments": "the attachments",
    "structure": "the structure",
}
_MOST_NAMED_FIELDS = 4


class WordPhrases(NamedTuple):
    """The phrases of one text or tokens field."""

    token: int  # under `tokens`; the others are reasons
    word: int
    character: int  # a punctuation mark, an emoji, or a character of a script that has no spaces
    hidden_text: int
    others: int
    absent: int
    short: int
    long: int


class Wording:
    """Makes phrases, and knows the field of those that quote a word."""

    def __init__(self) -> None:
        self.phrases = Phrases()
        self.fields: dict[int, str] = {}
        self.commoner = self.reason("shares", None, Slot.CLASS, " is more common")
        self.head_start = self.reason(
            "shares", None, "past labels give ", Slot.CLASS, " a head start in every answer"
        )
        self.missing = self.reason("missing", None, "an estimate for what is missing or too short to judge")
        self.recent = self.reason("recent", None, "the latest labels")
        self.rivals = self.reason("rivals", None, "several other classes are possible")
        self.rest = self.reason("rest", None, "everything else, together")

    def reason(self, kind: str, field: str | None, *text: str | Slot) -> int:
        """The phrase of a reason. It has a value if its text has a slot for one, or is all one slot."""
        has_value = any(part is Slot.VALUE or part is Slot.TEXT for part in text)
        return self.phrases.add(
            (
                b'{"kind":"%b","field":%b,' % (kind.encode(), _quoted(field)),
                *((b'"value":"', Slot.VALUE, b'"') if has_value else (b'"value":null',)),
                b',"text":"',
                *_encoded(text),
                *(b'","favours":"', Slot.CLASS, b'","weight":', Slot.WEIGHT, b"}"),
            )
        )

    def of_text(self, field: str, mail_part: str | None, is_alone: bool) -> WordPhrases:
        """`is_alone` says that no other field has words, so that this one needs no name."""
        name = text_name(field, mail_part, is_alone)
        where = "" if is_alone else f" in {name}"
        return self._noted(
            field,
            WordPhrases(
                self._token(field),
                self.reason("word", field, "the word “", Slot.VALUE, f"”{where}"),
                self.reason("word", field, "the character “", Slot.VALUE, f"”{where}"),
                self.reason("hidden", field, f"{name} has hidden text"),
                self.reason("others", field, f"the other words{where}"),
                self.reason("absent", field, f"the words that {name} lacks"),
                self.reason("length", field, f"{name} is short"),
                self.reason("length", field, f"{name} is long"),
            ),
        )

    def of_tokens(self, field: str, mail_part: str | None) -> WordPhrases:
        name = _MAIL_PARTS[mail_part] if mail_part else f"“{field}”"
        text: Text = (Slot.TEXT,) if mail_part else ("“", Slot.VALUE, f"” in {name}")
        token = self.reason("token", field, *text)
        return self._noted(
            field,
            WordPhrases(
                *(self._token(field), token, token, token),
                self.reason("others", field, f"the rest of {name}" if mail_part else f"the others in {name}"),
                self.reason("absent", field, f"what {name} lacks"),
                self.reason("length", field, f"there are few in {name}"),
                self.reason("length", field, f"there are many in {name}"),
            ),
        )

    def of_combination(self, fields: tuple[str, ...]) -> int:
        *first, last = (f"“{field}”" for field in fields)
        named = (
            f"{', '.join(first)} and {last}" if len(fields) <= _MOST_NAMED_FIELDS else "the fields' values"
        )
        return self.reason("combination", None, f"{named} in combination")

    def _token(self, field: str) -> int:
        start = b'{"field":%b,"token":"' % _quoted(field)
        return self.phrases.add(
            (start, Slot.VALUE, b'","weight":', Slot.WEIGHT, b',"favours":"', Slot.CLASS, b'"}')
        )

    def _noted(self, field: str, phrases: WordPhrases) -> WordPhrases:
        self.fields |= dict.fromkeys((phrases.token, phrases.word, phrases.character), field)
        return phrases


def text_name(field: str, mail_part: str | None, is_alone: bool) -> str:
    return _MAIL_PARTS[mail_part] if mail_part else "the message" if is_alone else f"“{field}”"


def _quoted(text: str | None) -> bytes:
    return b"null" if text is None else b'"%b"' % escaped(text)


def _encoded(text: Text) -> Iterator[bytes | Slot]:
    return (part if isinstance(part, Slot) else escaped(part) for part in text)
