"""Which parts of a mail a reader shows as its body, and which are attachments."""

from collections.abc import Iterator
from typing import NamedTuple

from streamnb.mail.parsing import MimePart

_USUAL_BODIES = ("text/html", "text/plain", "multipart/")


class Placed(NamedTuple):
    """A part, and how a mail reader presents it."""

    part: MimePart
    is_shown: bool  # as text, in the body
    is_attachment: bool

    @property
    def defects(self) -> list[str]:
        if self.part.is_too_deep:
            return ["too-deep"]
        return ["no-parts"] * _is_unsplit(self.part)


def walk(part: MimePart, is_shown: bool = True, is_body: bool = True) -> Iterator[Placed]:
    """The part and all inside it. With `is_body`, a file name alone does not make it an attachment."""
    kind, _, _, filename, is_marked_attachment, _ = part.content
    is_attachment = is_marked_attachment or (bool(filename) and not is_body)
    is_attachment |= not kind.startswith(("text/", "multipart/", "message/"))
    is_shown &= not is_attachment
    yield Placed(part, is_shown and (kind.startswith("text/") or _is_unsplit(part)), is_attachment)
    # Of these kinds one part is shown. The others may say anything, since nobody sees them.
    candidates = {"multipart/alternative": part.children[::-1], "multipart/related": part.children}
    chosen = next(filter(_can_be_body, candidates.get(kind, ())), None)
    for child in part.children:
        yield from walk(child, is_shown and (chosen is None or child is chosen), child is chosen)


def _is_unsplit(part: MimePart) -> bool:
    return not part.children and part.get_content_type().startswith("multipart/")


def _can_be_body(part: MimePart) -> bool:
    if part.content.is_marked_attachment or not part.content.media_type.startswith(_USUAL_BODIES):
        return False
    return bool(part.children or part.encoded_body.strip())
