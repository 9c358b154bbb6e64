"""The HTTP server's socket and thread. aiohttp is slow to import, so `run` waits for a first client."""

import ipaddress
import logging
import os
import selectors
import socket
import threading
from pathlib import Path
from typing import Any

from streamnb.config import Config
from streamnb.errors import StreamnbError, UsageError
from streamnb.monitor.http.service import Intake, Service
from streamnb.monitor.observer import Monitor

log = logging.getLogger(__name__)

STOP_WITHIN_SECONDS = 3.0
ACCEPT_BACKLOG = 4096
EVERY_HOST = "*"
_ANY_IPV6, _ANY_IPV4 = "::", "0.0.0.0"


class ListenError(StreamnbError):
    """The address cannot be listened on."""


class HttpServer:
    """The HTTP server: a listening socket, served on a background thread."""

    def __init__(
        self, monitor: Monitor, config: Config, host: str, port: int, intake: Intake | None = None
    ) -> None:
        self._host, self._port = host, port
        self._service = Service(monitor, config, intake or Intake(), _read_token(config), host)
        if self._service.has_review and self._service.token is None and not is_loopback(host):
            raise UsageError(
                f"anyone who can reach {host}:{port} could read events and post labels: set a token "
                "(`http.token_file`, or STREAMNB_HTTP_TOKEN), or listen on 127.0.0.1"
            )
        self._running: tuple[threading.Thread, socket.socket] | None = None

    def start(self) -> int:
        """Listen, and return the port: a free one, if 0 was asked for."""
        listener = self._listen()
        port: int = listener.getsockname()[1]
        stop_sender, stop_signal = socket.socketpair()
        thread = threading.Thread(target=self._serve, args=(listener, stop_signal), name="http", daemon=True)
        thread.start()
        self._running = thread, stop_sender
        log.info("status page and metrics at %s", page_url(self._host, port))
        return port

    def stop(self) -> None:
        if self._running:
            (thread, stop_sender), self._running = self._running, None
            stop_sender.close()
            thread.join(STOP_WITHIN_SECONDS)

    def _listen(self) -> socket.socket:
        family, address = _resolve(self._host, self._port)
        is_dual = self._host == EVERY_HOST and family == socket.AF_INET6
        where = f"{self._host}:{self._port}"
        try:
            return socket.create_server(
                address, family=family, backlog=ACCEPT_BACKLOG, dualstack_ipv6=is_dual
            )
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            raise ListenError(f"cannot serve HTTP on {where}: {cause}; choose another with --http") from None

    def _serve(self, listener: socket.socket, stop_signal: socket.socket) -> None:
        with listener, stop_signal:
            # Where HTTP is the transport, no request should have to wait for the import.
            if self._service.intake.events is None and not _wait_for_client(listener, stop_signal):
                return
            try:
                from streamnb.monitor.http.event_loop import serve_until_stopped

                serve_until_stopped(self._service, listener, stop_signal)
            except Exception:
                server_failed = self._service.intake.server_failed
                log.exception("the HTTP server has failed%s", "" if server_failed else "; the stream goes on")
                if server_failed:
                    server_failed()


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a server that listens on the host."""
    return host != EVERY_HOST and ipaddress.ip_address(_resolve(host, 0)[1][0]).is_loopback


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """The family and the address to listen on."""
    name = host if host != EVERY_HOST else _ANY_IPV6 if socket.has_dualstack_ipv6() else _ANY_IPV4
    family = socket.AF_INET6 if ":" in name else socket.AF_INET
    try:
        return family, socket.getaddrinfo(name, port, family, socket.SOCK_STREAM)[0][4]
    except (socket.gaierror, UnicodeError):
        raise UsageError(f"cannot serve HTTP on {host}:{port}: the host is unknown") from None


def page_url(host: str, port: int) -> str:
    """Where a browser finds the status page.

    >>> page_url("::1", 9464)
    'http://[::1]:9464/'
    """
    host = "localhost" if host == EVERY_HOST else host
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _wait_for_client(listener: socket.socket, stop_signal: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.register(stop_signal, selectors.EVENT_READ)
        return all(key.fileobj is listener for key, _ in selector.select())


def _read_token(config: Config) -> str | None:
    token, path = config.http.token, config.http.token_file
    if path is not None:
        if token is not None:
            raise UsageError("config: give `http.token` or `http.token_file`, not both")
        try:
            token = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise UsageError(f"cannot read `http.token_file` {path}: {error.strerror}") from None
    if token is None:
        return None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        setting = "`http.token`" if path is None else f"`http.token_file` {path}"
        raise UsageError(f"{setting} must hold one line of ASCII text, to fit in a header")
    return token
