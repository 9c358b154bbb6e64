"""Where the source partitions end, and which have records hidden behind an open transaction."""

from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Admin, Partition
from streamnb.transport.kafka.clients.settings import SHORT_WAIT_SECONDS
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.runtime import Runtime
from streamnb.waits import StandingWait

PROBE_EVERY_SECONDS = 1.0
PROBE_VALID_SECONDS = 3.0
MOST_EMPTY_ADVANCES = 3  # of a last stable offset, in a row, before its producer is taken to abort everything


class Probe(NamedTuple):
    """The partitions' high watermarks, and their last stable offsets a moment later."""

    latest: Mapping[Partition, int]
    stable: Mapping[Partition, int]


class EndOffsets:
    """The partitions' ends, probed in the background. A probe also shows an outage."""

    def __init__(
        self, runtime: Runtime, admin: Admin, partitions: list[Partition], outage: OutageDeadline
    ) -> None:
        self._runtime = runtime
        self._admin = admin
        self._partitions = partitions
        self._outage = outage
        self._asked_at = self.known_at = self._runtime.monotonic()
        self._probe: Future[Probe] | None = None
        self.last = self._ask()

    @property
    def are_fresh(self) -> bool:
        return self._runtime.monotonic() - self.known_at < PROBE_VALID_SECONDS

    def refresh(self, at_once: bool = False) -> None:
        self._collect()
        if self._probe is None and (
            at_once or self._runtime.monotonic() - self._asked_at > PROBE_EVERY_SECONDS
        ):
            self._asked_at, self._probe = self._runtime.monotonic(), self._runtime.spawn(self._ask)
        if self._probe is not None and (at_once or not self.are_fresh):
            self._runtime.wait(self._probe, PROBE_EVERY_SECONDS if at_once else SHORT_WAIT_SECONDS)
            self._collect()

    def _ask(self) -> Probe:
        # In this order, so that a record that comes between the two does not look hidden.
        latest = self._admin.offsets(self._partitions, "latest")
        return Probe(latest, self._admin.offsets(self._partitions, "stable"))

    def _collect(self) -> None:
        if self._probe is not None and self._probe.done():
            probe, self._probe = self._probe, None
            try:
                self.last, self.known_at = probe.result(), self._asked_at
            except ClientError as error:
                self._outage.record_failure(str(error))


class HiddenRecords:
    """The partitions whose next records an open transaction hides, or hid while the others were read on."""

    def __init__(self, probe: Probe) -> None:
        self.partitions: set[Partition] = set()
        self._probe = probe
        self._open = _with_open_transactions(probe)
        self._blocked: set[Partition] = set()  # read up to an open transaction
        self._hidden_below: dict[Partition, int] = {}
        self._empty_advances: dict[Partition, int] = {}

    def take_probe(self, probe: Probe, with_records: Collection[Partition]) -> None:
        """`with_records` are the partitions that have records fetched and waiting."""
        for partition in with_records:
            self._empty_advances.pop(partition, None)
        if probe is self._probe:
            return
        self._open = _with_open_transactions(probe)
        for partition in self._blocked:  # more may have been hidden since the last probe
            self._hidden_below[partition] = probe.latest[partition]
        for partition in [key for key in self._open if probe.stable[key] > self._probe.stable[key]]:
            self._empty_advances[partition] = self._empty_advances.get(partition, 0) + 1
            if self._empty_advances[partition] > MOST_EMPTY_ADVANCES:  # or time would stand still for good
                self._open.remove(partition)
                self._hidden_below.pop(partition, None)
        self._probe = probe

    def update(self, positions: Mapping[Partition, int]) -> None:
        """`positions` are the offsets below which every record has been handed over."""
        self._blocked = {key for key in self._open if positions[key] >= self._probe.stable[key]}
        self._hidden_below = {key: end for key, end in self._hidden_below.items() if positions[key] < end}
        self.partitions = self._blocked | self._hidden_below.keys()


class OpenTransactionWait:
    """The wait for open transactions that partitions have been read up to. Its time is that of the oldest."""

    def __init__(self) -> None:
        self._wait = StandingWait()
        self._oldest: tuple[Partition, int] | None = None

    def update(self, probe: Probe, positions: Mapping[Partition, int]) -> None:
        blocked = [
            (key, offset)
            for key, offset in probe.stable.items()
            if probe.latest[key] > positions[key] >= offset
        ]
        if self._oldest not in blocked:
            self._wait.clear()
            self._oldest = min(blocked, default=None)
        if blocked:
            places = " and ".join(f"{key} at offset {offset}" for key, offset in sorted(blocked))
            hidden = sum(probe.latest[key] - positions[key] for key, _ in blocked)
            what = f"another producer to end its open transaction on {places}, which hides {hidden:,} records"
            self._wait.set("open_transaction", what)

    def close(self) -> None:
        self._wait.clear()


def _with_open_transactions(probe: Probe) -> set[Partition]:
    return {partition for partition, offset in probe.stable.items() if offset < probe.latest[partition]}
