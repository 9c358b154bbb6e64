"""Opening kafka-python's clients, so that a silent address costs little and a failure names its cause.

The library would give its whole timeout to one bootstrap address, chosen at random. Here each attempt has one
address, and the next begins beside it after a short wait.
"""

import logging
import math
import re
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import cache
from typing import Any

from kafka.errors import KafkaConfigurationError, KafkaConnectionError, KafkaError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from streamnb.errors import UsageError
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.failures import NO_ANSWER, connection_failure, fatal_cause
from streamnb.transport.kafka.clients.python.calls import library_log

log = logging.getLogger(__name__)

HEAD_START_SECONDS = 1.0  # of an address over the next
_SECOND_ROUND_SECONDS = 4.0  # a load balancer may lead to another broker next time
_POLL_SECONDS = 0.05
# The library drops a refusal that it reads together with the hang-up. What is left to go by is that the
# broker told its version and then hung up, and did so more often than a restart would explain.
_HUNG_UP = re.compile(r"broker_version=\(\d.*Connection lost.*socket disconnected")
_HANG_UPS_OF_A_REFUSAL = 3


class _ConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    """The library's, but less easily held up by a frozen broker."""

    _has_chosen = False

    def least_loaded_node(self) -> Any:
        """The first question goes to the broker that has just answered, where the library would pick any."""
        if not self._has_chosen:
            answered = {(each.host, each.port) for each in self.cluster.bootstrap_brokers()}
            for broker in self.cluster.brokers():
                if (broker.host, broker.port) in answered and not self.cluster.is_bootstrap(broker.node_id):
                    self._has_chosen = True
                    return broker.node_id
        return super().least_loaded_node()

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        """With a timeout on the TLS handshake, which the library would wait for without end."""
        building = self.call_soon(super()._build_transport, node, timeout_at)
        try:
            return await self.wait_for(building, max(timeout_at - time.monotonic(), 0) * 1000)
        except KafkaTimeoutError:
            building.add_callback(lambda transport: transport.close())
            raise KafkaConnectionError("Connection timed out") from None


class _Attempt(logging.Handler):
    """A client that is being opened, and its warnings: the only place where it says why it cannot be."""

    def __init__(self, kind: Any, settings: Mapping[str, Any], address: str) -> None:
        super().__init__()
        self.address, self.cause = address, NO_ANSWER
        self._logs_in = settings["security_protocol"].startswith("SASL")
        self._hang_ups = 0
        self._network: Any = None
        library_log.addHandler(self)
        own = {"bootstrap_servers": [address], "kafka_client": self._make_network}
        self.opening = in_background(lambda: kind(**{**settings, **own}))

    def emit(self, record: logging.LogRecord) -> None:
        is_ours = self._network and threading.current_thread() is self._network._net._io_thread
        if not is_ours or fatal_cause(self.cause):
            return
        if (text := record.getMessage()).startswith(("Connection failed", "Bootstrap conn")):
            self.cause = text
        elif self._logs_in and _HUNG_UP.search(text):
            self._hang_ups += 1
            if self._hang_ups >= _HANG_UPS_OF_A_REFUSAL:
                self.cause = "the broker hangs up at the login"

    def end(self, is_wanted: bool) -> None:
        library_log.removeHandler(self)
        if not is_wanted:
            in_background(self._discard)

    def _make_network(self, **settings: Any) -> Any:
        selector = NetworkSelector(**settings)
        self._network = KafkaNetClient(selector, _ConnectionManager(selector, **settings))
        return self._network

    def _discard(self) -> None:
        """Close the client or, if it never opened, the thread and sockets that the library leaves behind."""
        if self.opening.exception() is None:
            self.opening.result().close()
        elif self._network is not None:
            self._network.close()


@cache
def _missed_at(servers: tuple[str, ...]) -> dict[str, float]:
    """When each address was last passed over. All clients of a cluster share it, so one pays for all."""
    return dict.fromkeys(servers, -math.inf)


def bootstrap(kind: Any, settings: Mapping[str, Any]) -> Any:
    """Make one of the library's clients, through the first address that answers."""
    servers = tuple(settings["bootstrap_servers"])
    missed_at = _missed_at(servers)
    attempts: list[_Attempt] = []
    winner = None
    try:
        winner = _race(kind, settings, sorted(missed_at, key=missed_at.__getitem__), attempts)
    finally:
        for attempt in attempts:
            attempt.end(is_wanted=attempt is winner)
    if winner is None:
        refusals = [each.cause for each in attempts if fatal_cause(each.cause)]
        causes = {each.address: each.cause for each in reversed(attempts)}
        told = [f"{each}: {causes[each]}" if len(servers) > 1 else causes[each] for each in sorted(causes)]
        text = "; ".join(refusals[:1] or told)
        raise connection_failure(",".join(servers), settings["security_protocol"], text)
    for attempt in attempts[: attempts.index(winner)]:
        if attempt.address != winner.address:
            missed_at[attempt.address] = time.monotonic()
            log.warning(
                "Kafka at %s: %s; going on through %s", attempt.address, attempt.cause, winner.address
            )
    return winner.opening.result()


def _race(
    kind: Any, settings: Mapping[str, Any], addresses: Sequence[str], attempts: list[_Attempt]
) -> _Attempt | None:
    """The first attempt to succeed. A refused login ends the race, where the library would try on."""
    began_at, limit_seconds = time.monotonic(), settings["bootstrap_timeout_ms"] / 1000
    step_seconds = min(HEAD_START_SECONDS, limit_seconds / (len(addresses) + 1))
    due = [(number * step_seconds, address) for number, address in enumerate(addresses)]
    due += [(seconds + due[-1][0] + _SECOND_ROUND_SECONDS, address) for seconds, address in due]
    while (seconds := time.monotonic() - began_at) < limit_seconds:
        have_all_failed = len(attempts) < len(addresses) and all(each.cause != NO_ANSWER for each in attempts)
        if due and (have_all_failed or seconds >= due[0][0]):
            attempts.append(_Attempt(kind, settings, due.pop(0)[1]))
        if running := [each.opening for each in attempts if not each.opening.done()]:
            wait(running, _POLL_SECONDS, FIRST_COMPLETED)
        else:
            time.sleep(_POLL_SECONDS)
        if winner := next(filter(_has_opened, attempts), None):
            return winner
        if any(fatal_cause(each.cause) for each in attempts):
            break
    return None


def _has_opened(attempt: _Attempt) -> bool:
    try:
        attempt.opening.result(timeout=0)
    except (KafkaConfigurationError, ValueError, TypeError) as error:
        raise UsageError(f"config: kafka-python refuses the [kafka] settings: {error}") from None
    except (KafkaError, OSError) as error:  # or it is not done yet
        if attempt.cause == NO_ANSWER and not isinstance(error, KafkaTimeoutError | TimeoutError):
            attempt.cause = str(error)
        return False
    return True
