"""The reading of a request's body, within limits, as one message or a list of them."""

import asyncio
import re
from codecs import BOM_UTF8
from contextlib import suppress
from http import HTTPStatus

import msgspec
from aiohttp import web

from streamnb.engine.codec.lenient import loads
from streamnb.errors import BadMessageError
from streamnb.monitor.http.answers import RefusedError, bad_request, overloaded

BODY_WITHIN_SECONDS = 10.0
MAX_LIST_ITEMS = 10_000
MAX_HELD_BODIES = 64  # of the largest size, over all requests that have no answer yet
LEAST_HELD_BYTES = 2**26
# A body this small always has room, so that stuck uploads cannot shut it out. The connections bound these.
SMALL_BODY_BYTES = 2**14

_GZIP = b"\x1f\x8b"
_OBJECTS_IN_A_ROW = re.compile(rb"}\s*+{")


class BodyReader:
    """Reads bodies, and counts their bytes until `release`, so that many clients cannot fill the memory."""

    def __init__(self, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._room_bytes = max(MAX_HELD_BODIES * max_body_bytes, LEAST_HELD_BYTES)

    async def read(self, request: web.Request) -> bytes:
        self._check_size(request.content_length or 0)
        body = bytearray()
        try:
            if request.content.is_eof():  # it came with the headers, so it needs no timer
                self._add(body, request.content.read_nowait())
            else:
                async with asyncio.timeout(BODY_WITHIN_SECONDS):
                    async for chunk in request.content.iter_any():
                        self._add(body, chunk)
        except BaseException as error:
            self.release(len(body))
            if isinstance(error, TimeoutError):
                detail = f"the body did not arrive within {BODY_WITHIN_SECONDS:g} s"
                raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, "timeout", detail) from None
            if isinstance(error, web.RequestPayloadError):
                raise bad_request("the body is malformed") from None
            raise
        return bytes(body)

    def release(self, size_bytes: int) -> None:
        self._room_bytes += size_bytes

    def _add(self, body: bytearray, chunk: bytes) -> None:
        self._check_size(len(body) + len(chunk))
        if len(chunk) > self._room_bytes and len(body) + len(chunk) > SMALL_BODY_BYTES:
            raise overloaded("other requests' bodies fill the server's buffer")
        self._room_bytes -= len(chunk)
        body += chunk

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_body_bytes:
            raise _too_large(f"the body is over limits.message_bytes ({self._max_body_bytes})")


def as_text(body: bytes) -> bytes:
    """The body without the byte order mark of a file that was saved on Windows. Gzip is refused."""
    if body.startswith(_GZIP):
        raise BadMessageError("not_utf8", "the body is compressed: send it without gzip")
    return body.removeprefix(BOM_UTF8)


def as_mail(item: bytes) -> bytes:
    r"""A body or a list's item, where the message is a mail: a JSON string is that mail.

    >>> as_mail(rb'"Subject: hi\n"'), as_mail(b'{"$": "hi"}')
    (b'Subject: hi\n', b'{"$": "hi"}')
    """
    if item.startswith(b'"'):
        with suppress(ValueError, msgspec.DecodeError):
            mail: str = loads(item, str)
            return mail.encode()
    return item


def with_hint(error: BadMessageError, body: bytes) -> BadMessageError:
    """The refusal of a whole body, with the remedy if it is JSON Lines."""
    if error.reason == "invalid_json" and _OBJECTS_IN_A_ROW.search(body):
        return BadMessageError(error.reason, f"{error.detail}; send several messages as one JSON list")
    return error


def list_items(body: bytes) -> list[bytes] | None:
    """The items of a JSON list, unparsed. None for any other body, in which the engine will find the fault.

    >>> list_items(b' [{"a": 1}, 2]'), list_items(b'{"a": 1}'), list_items(b"[1,")
    ([b'{"a": 1}', b'2'], None, None)
    """
    if body.lstrip().startswith(b"["):
        with suppress(msgspec.DecodeError, RecursionError):
            items = loads(body, list[msgspec.Raw])
            if len(items) > MAX_LIST_ITEMS:
                raise _too_large(f"the list has {len(items):,} items, over the limit of {MAX_LIST_ITEMS:,}")
            return list(map(bytes, items))
    return None


def _too_large(detail: str) -> RefusedError:
    return RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", detail)
