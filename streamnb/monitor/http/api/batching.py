"""The batching of concurrent requests: those that come while one group is worked on form the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from http import HTTPStatus
from typing import Generic, TypeVar

from streamnb.monitor.http.answers import RefusedError, overloaded

ANSWER_WITHIN_SECONDS = 10.0
MAX_WAITING_ITEMS = 50_000

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Group(Generic[Item, Result]):
    """The items of some requests, and for each request its part of them and its future."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.size_bytes = 0
        self.requests: list[tuple[slice, asyncio.Future[list[Result]]]] = []


class Batcher(Generic[Item, Result]):
    """Hands groups of items to another thread, one group at a time. `submit` gives a result for each item.

    A request is never split, so a group is over the limits only if it has a single request. Once it is handed
    over it has `item_seconds` longer for each item, or a long list of slow items could never be answered.
    """

    def __init__(
        self,
        submit: Callable[[list[Item]], Future[list[Result]]],
        group_items: int,
        group_bytes: int,
        item_seconds: float = 0.0,
    ) -> None:
        self._submit = submit
        self._group_items, self._group_bytes = group_items, group_bytes
        self._item_seconds = item_seconds
        self._open: _Group[Item, Result] | None = None
        self._waiting_items = 0
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop keeps no reference to them

    def ask(self, items: Sequence[Item], size_bytes: int) -> asyncio.Future[list[Result]]:
        """The results of a request's items."""
        if self._waiting_items + len(items) > MAX_WAITING_ITEMS:
            raise overloaded(f"{self._waiting_items:,} items are waiting for the model already")
        loop, group = asyncio.get_running_loop(), self._open
        if (
            group is None
            or len(group.items) + len(items) > self._group_items
            or group.size_bytes + size_bytes > self._group_bytes
        ):
            group = self._open = _Group()
            self._tasks.add(task := loop.create_task(self._work(group)))
            task.add_done_callback(self._tasks.discard)
        results: asyncio.Future[list[Result]] = loop.create_future()
        group.requests.append((slice(len(group.items), len(group.items) + len(items)), results))
        group.items += items
        group.size_bytes += size_bytes
        self._waiting_items += len(items)
        return results

    async def _work(self, group: _Group[Item, Result]) -> None:
        try:
            results = await self._results(group)
        except Exception as error:
            for _, future in group.requests:
                if not future.cancelled():
                    future.set_exception(error)
        else:
            for part, future in group.requests:
                if not future.cancelled():  # as it is when the client has gone
                    future.set_result(results[part])
        finally:
            self._waiting_items -= len(group.items)

    async def _results(self, group: _Group[Item, Result]) -> list[Result]:
        seconds, began = ANSWER_WITHIN_SECONDS, asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout_at(began + seconds) as timeout, self._turn:
                self._close(group)
                if all(future.cancelled() for _, future in group.requests):
                    return []
                if self._item_seconds:
                    seconds += self._item_seconds * len(group.items)
                    timeout.reschedule(began + seconds)
                return await asyncio.wrap_future(self._submit(group.items))
        except TimeoutError:
            self._close(group)
            detail = f"there was no answer within {seconds:g} s; send the request again"
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "busy", detail) from None

    def _close(self, group: _Group[Item, Result]) -> None:
        if self._open is group:
            self._open = None
