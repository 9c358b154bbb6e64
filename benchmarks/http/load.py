"""A load generator that is light enough to share two cores with its server: bare sockets, on one thread."""

import math
import selectors
import socket
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

ANSWER_WITHIN_SECONDS = 30.0


class Load(NamedTuple):
    """The result of one run."""

    seconds: float
    latencies_seconds: list[float]
    statuses: Counter[int]
    refused_items: int  # inside lists


def post(port: int, bodies: Iterator[bytes], connections: int, seconds: float, rate: float | None) -> Load:
    """Post to /v1/events for so long, on connections that each have one request at a time.

    With a `rate`, requests are due at fixed times, and a latency counts from then, even if no connection was
    free: a server's pause is charged to all the requests that it delays. Otherwise each connection sends as
    soon as it has its answer.
    """
    head = b"POST /v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%b"
    latencies: list[float] = []
    statuses, refused = Counter[int](), 0
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        free = deque(stack.enter_context(_connect(port, selector)) for _ in range(connections))
        waiting: dict[socket.socket, tuple[float, bytearray]] = {}
        started, sent = time.perf_counter(), 0
        while True:
            due = math.inf
            while free:
                now = time.perf_counter()
                due = now if rate is None else started + sent / rate
                if due >= started + seconds:
                    due = math.inf
                if due > now:
                    break
                client, body, sent = free.popleft(), next(bodies), sent + 1
                client.sendall(head % (len(body), body))
                waiting[client], due = (due, bytearray()), math.inf
            if not waiting and due == math.inf:
                return Load(time.perf_counter() - started, latencies, statuses, refused)
            ready = selector.select(min(due - time.perf_counter(), ANSWER_WITHIN_SECONDS))
            if not ready and due == math.inf:
                raise TimeoutError("the server does not answer")
            for key, _ in ready:
                began, answer = waiting[key.data]
                answer += _receive(key.data)
                if _is_whole(answer):
                    latencies.append(time.perf_counter() - began)
                    statuses[int(answer[9:12])] += 1
                    refused += answer.count(b'"reason":')
                    del waiting[key.data]
                    free.append(key.data)


def _connect(port: int, selector: selectors.BaseSelector) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", port))
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # The system has accepted it, but the server has yet to: that is no part of the first requests' time.
    client.sendall(b"GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
    answer = bytearray()
    while not _is_whole(answer):
        answer += _receive(client)
    selector.register(client, selectors.EVENT_READ, client)
    return client


def _receive(client: socket.socket) -> bytes:
    if not (data := client.recv(2**18)):
        raise ConnectionError("the server closed a connection")
    return data


def _is_whole(answer: bytearray) -> bool:
    if (end := answer.find(b"\r\n\r\n")) < 0:
        return False
    start = answer.index(b"Content-Length: ") + len(b"Content-Length: ")
    return len(answer) >= end + 4 + int(answer[start : answer.index(b"\r", start)])
