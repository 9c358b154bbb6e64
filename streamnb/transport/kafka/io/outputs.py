"""Predictions, routes and dead letters going out: into the transaction where they can be, else to a sink."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing

import numpy as np

from streamnb.config import Config
from streamnb.engine.records import Batch, Outcome
from streamnb.transport.addresses import Address, KafkaAddress
from streamnb.transport.kafka.clients.protocol import Admin, SizeLimits, Write
from streamnb.transport.kafka.topics import (
    RECORD_BYTES,
    RECORD_OVERHEAD_BYTES,
    message_limit_bytes,
    require_topic,
)
from streamnb.transport.kafka.topology import GroupOptions
from streamnb.transport.outgoing import pick_rows
from streamnb.transport.protocol import Messages, Sink
from streamnb.transport.publishing import Encoders, Publisher
from streamnb.transport.routing import route_roles


class OutputTopic:
    """A topic on the input's cluster. A message goes to its record's partition number, to keep the order."""

    def __init__(self, admin: Admin, address: KafkaAddress) -> None:
        self.topic = address.topic
        self._partitions = require_topic(admin, address).partitions
        self.limit_bytes = message_limit_bytes(admin, address.topic)
        self.max_message_bytes = self.limit_bytes - RECORD_OVERHEAD_BYTES

    def writes(self, messages: Messages, batch: Batch, rows: Sequence[int | None]) -> list[Write]:
        """`rows` gives each message's record in the batch, if it has one."""
        if self._partitions == 1:
            return [Write(self.topic, 0, *messages)]
        origins = batch.origins
        shards = np.array([0 if row is None else origins[row].partition or 0 for row in rows])
        numbers = shards % self._partitions
        return [
            Write(self.topic, number, *pick_rows(messages, np.flatnonzero(numbers == number).tolist()))
            for number in np.unique(numbers).tolist()
        ]


class Outputs:
    """The destinations of a group's predictions, routes and dead letters."""

    def __init__(
        self,
        admin: Admin,
        config: Config,
        options: GroupOptions,
        local: Collection[Address],
        open_sink: Callable[[Address], Sink],
        encoders: Encoders = Encoders(),  # noqa: B008
    ) -> None:
        def destination(address: Address) -> OutputTopic | Sink:
            if isinstance(address, KafkaAddress) and address in local:
                return OutputTopic(admin, address)
            return opened.enter_context(closing(open_sink(address)))

        with ExitStack() as opened:
            self._publisher = Publisher[OutputTopic | Sink](
                config,
                destination(options.output),
                None if options.dead_letter is None else destination(options.dead_letter),
                {address: destination(address) for address in route_roles(config).values()},
                encoders,
            )
            self._sinks = opened.pop_all()
        inside = [found for found in self._publisher.destinations if isinstance(found, OutputTopic)]
        self.topics = [found.topic for found in inside]
        limits = [RECORD_BYTES, *(found.limit_bytes for found in inside)]
        self.size_limits = SizeLimits(min(limits), max(limits))

    def publish(self, batch: Batch, outcome: Outcome) -> list[Write]:
        """Write to the sinks, and return what belongs in the transaction."""
        writes: list[Write] = []
        for destination, messages, rows in self._publisher.deliveries(batch, outcome):
            if isinstance(destination, OutputTopic):
                writes += destination.writes(messages, batch, rows)
            else:
                destination.write(messages)
        return writes

    def close(self) -> None:
        self._sinks.close()
