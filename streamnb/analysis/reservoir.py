"""A seeded random sample of a stream, in bounded memory."""

import heapq
import random
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Reservoir(Generic[Item]):
    """A reservoir sample, bounded in items and in bytes.

    Each item gets a random priority, and the highest stay. A stream within the limits is kept whole.
    """

    def __init__(self, most_items: int, most_bytes: int) -> None:
        self.offered = 0
        self._most_items = most_items
        self._spare_bytes = most_bytes
        self._random = random.Random(0)
        self._heap: list[tuple[float, int, int, Item]] = []
        self._lowest_priority = 0.0

    def offer(self, item: Item, size_bytes: int) -> None:
        self.offered += 1
        priority = self._random.random()
        if priority < self._lowest_priority:
            return
        heapq.heappush(self._heap, (priority, self.offered, size_bytes, item))
        self._spare_bytes -= size_bytes
        while len(self._heap) > self._most_items or (self._spare_bytes < 0 and len(self._heap) > 1):
            self._lowest_priority, _, freed_bytes, _ = heapq.heappop(self._heap)
            self._spare_bytes += freed_bytes

    def in_order(self) -> list[Item]:
        return [entry[3] for entry in sorted(self._heap, key=lambda entry: entry[1])]

    def shuffled(self) -> list[Item]:
        return [entry[3] for entry in sorted(self._heap)]
