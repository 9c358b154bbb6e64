"""Who may use a route: the bearer token, and the defences against other sites' pages."""

import hmac
import ipaddress
from functools import lru_cache
from http import HTTPStatus

from aiohttp import hdrs, web

from streamnb.monitor.http.answers import RefusedError

_OWN_SITE = ("same-origin", "none")  # the latter is an address that the user typed


class Access:
    """The checks of a request's headers. `host` is the name that the server was told to listen on."""

    def __init__(self, token: str | None, host: str) -> None:
        self._token, self._host = token, host.lower()

    def check_token(self, request: web.Request) -> None:
        if self._token is None:
            return
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        matches = given.isascii() and hmac.compare_digest(given.strip(), self._token)
        if scheme.lower() != "bearer" or not matches:
            raise RefusedError(
                HTTPStatus.UNAUTHORIZED, "unauthorized", "the bearer token is missing or wrong"
            )

    def check_private(self, request: web.Request) -> None:
        """The checks for a route that writes, or that shows an event.

        A browser says which site a request comes from. That is believed even with a token, which a proxy
        may have added. Without one, a site could also have its own name resolve to this machine, and would
        then count as the same origin: only the Host header gives that away.
        """
        self.check_token(request)
        headers = request.headers
        site, host = headers.get("Sec-Fetch-Site"), headers.get(hdrs.HOST, "localhost").lower()
        if self._token is None and not _is_local(host, self._host):
            detail = "without http.token, this route answers only to localhost or a loopback address"
            raise RefusedError(HTTPStatus.FORBIDDEN, "wrong_host", detail)
        if site is not None:
            is_foreign = site not in _OWN_SITE
        else:
            origin = headers.get(hdrs.ORIGIN)
            is_foreign = origin is not None and origin.lower().partition("://")[2] != host
            is_foreign = is_foreign and self._token is None  # a proxy may have changed the Host
        if is_foreign:
            raise RefusedError(
                HTTPStatus.FORBIDDEN, "cross_site", "another site's page may not use this route"
            )


@lru_cache(maxsize=16)
def _is_local(host: str, own_name: str) -> bool:
    """Whether a Host header names this machine in a way that no other site can arrange.

    >>> [_is_local(host, "") for host in ("localhost:1", "[::1]:1", "127.0.0.2", "127.0.0.1.example.com")]
    [True, True, True, False]
    """
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return name in ("localhost", own_name) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
