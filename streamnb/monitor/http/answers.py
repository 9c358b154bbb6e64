"""The JSON responses of the routes under /v1, and their refusals."""

from collections.abc import Iterable
from http import HTTPStatus

import msgspec
from aiohttp import hdrs, web

from streamnb.engine.records import Answer

RETRY_AFTER_SECONDS = 1

_HEADERS = {
    hdrs.CONTENT_TYPE: "application/json",
    hdrs.CACHE_CONTROL: "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class RefusedError(Exception):
    """A refused request. `reason` is a fixed word, and `detail` a sentence."""

    def __init__(self, status: HTTPStatus, reason: str, detail: str) -> None:
        self.status, self.reason, self.detail = status, reason, detail

    def response(self) -> web.Response:
        response = json_response(refusal(self.reason, self.detail), self.status)
        if self.status == HTTPStatus.UNAUTHORIZED:
            response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        elif self.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            response.headers[hdrs.RETRY_AFTER] = str(RETRY_AFTER_SECONDS)
        return response


def bad_request(detail: str) -> RefusedError:
    return RefusedError(HTTPStatus.BAD_REQUEST, "bad_request", detail)


def overloaded(detail: str) -> RefusedError:
    return RefusedError(HTTPStatus.TOO_MANY_REQUESTS, "overloaded", detail)


def refusal(reason: str, detail: str) -> bytes:
    # A detail may quote a URL, whose bytes need not be UTF-8.
    return msgspec.json.encode({"reason": reason, "detail": detail.encode(errors="replace").decode()})


def json_response(body: bytes, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=body, status=status, headers=_HEADERS)


def as_list(answers: Iterable[Answer]) -> bytes:
    """A JSON list, in which a refused item has its refusal in its place."""
    items = [each if isinstance(each, bytes) else refusal(each.reason, each.detail) for each in answers]
    return b"[%b]" % b",".join(items)
