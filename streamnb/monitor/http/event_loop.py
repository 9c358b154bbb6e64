"""The event loop behind the HTTP server."""

import asyncio
import logging
import socket

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamnb.monitor.http.api.handlers import Api
from streamnb.monitor.http.connections import Connections
from streamnb.monitor.http.pacing import CpuBudget, PacedSelector
from streamnb.monitor.http.routes import make_application
from streamnb.monitor.http.service import Service

log = logging.getLogger(__name__)

IDLE_CONNECTION_SECONDS = 75.0
DRAIN_REFUSED_BODY_SECONDS = 2.0
FINISH_REQUESTS_SECONDS = 0.5


def _is_server_error(record: logging.LogRecord) -> bool:
    """Filter out clients' errors: aiohttp logs a malformed request's bytes, which may hold the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


log.addFilter(_is_server_error)


def serve_until_stopped(service: Service, listener: socket.socket, stop_signal: socket.socket) -> None:
    """Serve HTTP on `listener` until `stop_signal` can be read."""
    is_the_stream = service.intake.events is not None
    budget, connections = CpuBudget(lambda: not is_the_stream and service.monitor.is_busy()), Connections()
    application = make_application(service, Api(service, budget, connections))
    selector = None if is_the_stream else PacedSelector(budget)
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        runner.run(_serve(application, connections, listener, stop_signal))


async def _serve(
    application: web.Application,
    connections: Connections,
    listener: socket.socket,
    stop_signal: socket.socket,
) -> None:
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
    stop_signal.setblocking(False)
    try:
        async with asyncio.TaskGroup() as tasks:
            accepting = tasks.create_task(connections.accept(listener, handlers))
            await loop.sock_recv(stop_signal, 1)
            accepting.cancel()
    finally:
        await runner.cleanup()
