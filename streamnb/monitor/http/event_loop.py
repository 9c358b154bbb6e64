"""The event loop behind the HTTP server, and its limits on connections."""

import asyncio
import logging
import socket

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamnb.config import Config
from streamnb.monitor.http.pacing import CpuBudget, PacedSelector
from streamnb.monitor.http.routes import make_application
from streamnb.monitor.observer import Monitor

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 128
ACCEPT_BACKLOG = 128
IDLE_CONNECTION_SECONDS = 75.0
DRAIN_REFUSED_BODY_SECONDS = 2.0
FINISH_REQUESTS_SECONDS = 0.5


def _is_server_error(record: logging.LogRecord) -> bool:
    """Filter out clients' errors: aiohttp logs a malformed request's bytes, which may hold the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


log.addFilter(_is_server_error)


def serve_until_stopped(
    monitor: Monitor, config: Config, token: str | None, listener: socket.socket, stop_signal: socket.socket
) -> None:
    """Serve HTTP on `listener` until `stop_signal` can be read."""
    budget = CpuBudget(monitor.is_busy)
    application = make_application(monitor, config, token, budget)
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(PacedSelector(budget))) as runner:
        runner.run(_serve(application, listener, stop_signal))


async def _serve(application: web.Application, listener: socket.socket, stop_signal: socket.socket) -> None:
    runner = web.AppRunner(
        application,
        logger=log,
        access_log=None,
        auto_decompress=False,
        handler_cancellation=True,
        keepalive_timeout=IDLE_CONNECTION_SECONDS,
        lingering_time=DRAIN_REFUSED_BODY_SECONDS,
        shutdown_timeout=FINISH_REQUESTS_SECONDS,
    )
    await runner.setup()
    loop, handlers = asyncio.get_running_loop(), runner.server
    assert handlers is not None
    server = await loop.create_server(lambda: _admit(handlers), sock=listener, backlog=ACCEPT_BACKLOG)
    stop_signal.setblocking(False)
    try:
        await loop.sock_recv(stop_signal, 1)
    finally:
        server.close()
        await runner.cleanup()


def _admit(handlers: web.Server) -> web.RequestHandler:
    """Drop the oldest connections to make room, so that stuck clients cannot shut out the probes."""
    transports = [handler.transport for handler in handlers.connections if handler.transport]
    for transport in transports[: -(MAX_CONNECTIONS - 1)]:
        transport.abort()
    return handlers()
