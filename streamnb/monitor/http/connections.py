"""The limits on connections and on their unread answers. A client past the first waits its turn."""

import asyncio
import logging
import resource
import socket
import time
from collections.abc import Callable

from streamnb.monitor.http.answers import RETRY_AFTER_SECONDS, refusal

MAX_CONNECTIONS = 1024
SILENT_SECONDS = 1.0  # after which a connection must give way, if others wait
MAX_UNREAD_BYTES = 2**27  # of answers that clients have yet to take
_SMALL_ANSWER_BYTES = 2**16  # the connections bound these
_RECHECK_SECONDS = 0.005

_BUSY = refusal("busy", "the connection was silent while other clients waited; send the request again")
_GIVE_WAY = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: %d\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
) % (RETRY_AFTER_SECONDS, len(_BUSY), _BUSY)

log = logging.getLogger(__name__)


class Connections:
    """Accepts connections up to the limit. The others stay in the system's queue until there is room.

    Room is made in two ways: while `is_crowded`, answers close their connections, and a connection that is
    silent gets a 503. So neither stuck nor eager clients can shut out the probes.
    """

    def __init__(self) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        is_plenty = descriptors == resource.RLIM_INFINITY
        self._limit = MAX_CONNECTIONS if is_plenty else min(MAX_CONNECTIONS, descriptors // 2)
        self._silent_since: dict[asyncio.Transport, float | None] = {}  # None while it waits for us
        self._unread: dict[asyncio.Transport, int] = {}  # the size of each large answer, oldest first
        self._starting = 0
        self.is_crowded = False

    async def accept(self, listener: socket.socket, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        """Accept for ever."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        async with asyncio.TaskGroup() as starting:
            while True:
                try:
                    client, _ = await loop.sock_accept(listener)
                except OSError:  # the client has gone, or the system is short of descriptors
                    await asyncio.sleep(_RECHECK_SECONDS)
                    continue
                while not self._has_room():
                    self.is_crowded = True
                    await asyncio.sleep(_RECHECK_SECONDS)
                self.is_crowded = False
                self._starting += 1
                starting.create_task(self._start(client, make_protocol))

    def set_waiting(self, transport: asyncio.Transport | None, is_waiting: bool) -> None:
        """Note that a connection waits for its answer, or that the next move is the client's."""
        if transport in self._silent_since:
            self._silent_since[transport] = None if is_waiting else time.monotonic()

    def note_answer(self, transport: asyncio.Transport | None, size_bytes: int) -> None:
        """Make room for an answer, by closing the connections whose answers have been unread for longest."""
        if transport is None or size_bytes <= _SMALL_ANSWER_BYTES:
            return
        self._unread = {each: size for each, size in self._unread.items() if each.get_write_buffer_size()}
        while self._unread and sum(self._unread.values()) + size_bytes > MAX_UNREAD_BYTES:
            oldest = next(iter(self._unread))
            log.warning("closed a client that did not read its answer of %d bytes", self._unread.pop(oldest))
            oldest.abort()
        self._unread[transport] = size_bytes

    async def _start(self, client: socket.socket, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        try:
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(make_protocol, client)
            self._silent_since[transport] = time.monotonic()
        except OSError:
            client.close()
        finally:
            self._starting -= 1

    def _has_room(self) -> bool:
        if len(self._silent_since) + self._starting >= self._limit:
            long_ago = time.monotonic() - SILENT_SECONDS
            # One that is closing keeps its descriptor until the client has read what is left.
            self._silent_since = {
                transport: since
                for transport, since in self._silent_since.items()
                if not transport.is_closing() or transport.get_write_buffer_size()
            }
            if len(self._silent_since) + self._starting >= self._limit:
                silent = {
                    each: since for each, since in self._silent_since.items() if since and since < long_ago
                }
                if not silent:
                    return False
                self._evict(min(silent, key=silent.__getitem__))
        return True

    def _evict(self, transport: asyncio.Transport) -> None:
        del self._silent_since[transport]
        if not transport.get_write_buffer_size():
            transport.write(_GIVE_WAY)
        transport.abort()
