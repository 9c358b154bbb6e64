"""A run's schemas, and the asking of the registry in the background."""

import logging
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Generic

from streamnb.config import Config
from streamnb.config.keys import KEY
from streamnb.engine.codec.deletes import Deletes
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import Address, KafkaAddress
from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.publishing import Encoders
from streamnb.transport.registry import open_transcoder
from streamnb.transport.routing import route_roles
from streamnb.waits import StandingWait

if TYPE_CHECKING:
    from streamnb.transport.registry.transcoding import Transcoder

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


class RegistryQuestion(Generic[Result]):
    """A question to the registry, asked in the background until it is answered, so that the loop turns."""

    def __init__(self, runtime: Runtime, url: str | None, ask: Callable[[], Result]) -> None:
        self._runtime = runtime
        self._ask = ask
        self._asking: Future[Result] | None = None
        self._retry_at = -math.inf
        self._logged: set[str] = set()
        self._wait = StandingWait()
        self._wait.set("registry", f"the schema registry at {url}")

    def answer(self, timeout_seconds: float) -> Result | None:
        runtime = self._runtime
        if self._asking is None:
            if (pause_seconds := self._retry_at - runtime.monotonic()) > 0:
                runtime.sleep(min(pause_seconds, timeout_seconds))
                return None
            self._asking = runtime.spawn(self._ask)
        if not runtime.wait(self._asking, timeout_seconds):
            return None
        try:
            answer = self._asking.result()
        except StreamnbError as error:
            self._asking, self._retry_at = None, runtime.monotonic() + RETRY_SECONDS
            self._wait.set("registry", str(error))
            if str(error) not in self._logged:
                self._logged.add(str(error))
                log.warning("the stream is paused, waiting for %s", error)
            return None
        if self._logged:
            log.info("the schema registry has answered, and the stream goes on")
        self.close()
        return answer

    def close(self) -> None:
        self._wait.clear()


class Schemas:
    """The schemas that a run reads and writes. They outlast its readers, and so a rebalance."""

    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        transcoder: "Transcoder",
        output: Address | None,
        avro_topics: Iterable[KafkaAddress],
    ) -> None:
        from streamnb.transport.registry.predictions import AvroPredictions

        self.runtime = runtime
        self.transcoder = transcoder
        self._config = config
        self._outputs: dict[Address, AvroPredictions] = {
            address: AvroPredictions(config.registry, address.topic) for address in avro_topics
        }
        encoders = {address: each.encode for address, each in self._outputs.items()}
        self.encoders = Encoders(None if output is None else encoders.get(output), encoders)
        self.are_registered = not self._outputs

    def ask(self, question: Callable[[], Result]) -> RegistryQuestion[Result]:
        return RegistryQuestion(self.runtime, self._config.registry.url, question)

    def reads_keys(self, is_labels: bool, separate_labels: bool) -> bool:
        """Whether the config names the key of the labels' records, or else of the input's."""
        config, paths = self._config, [*self._config.fields, self._config.input.tenant or ""]
        shapes = [] if is_labels else [config.input]
        if is_labels or config.labels.inline or not separate_labels:
            shapes.append(config.label_keys)
        for keys in shapes:
            paths += [keys.id, keys.label, keys.time or "", *Deletes(keys, is_labels).key_paths]
        paths += () if is_labels else config.output.copy
        return any(path.partition(".")[0] == KEY for path in paths)

    def register(self) -> bool:
        """Register the output's schema. It blocks, and raises if the registry fails."""
        for output in self._outputs.values():
            output.register()
        self.are_registered = True
        return True


class SchemaRegistration:
    """One reader's wait until predictions can be encoded."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self._question: RegistryQuestion[bool] | None = None

    def is_done(self, timeout_seconds: float) -> bool:
        if not self._schemas.are_registered:
            self._question = self._question or self._schemas.ask(self._schemas.register)
            return bool(self._question.answer(timeout_seconds))
        self.close()
        return True

    def close(self) -> None:
        if self._question is not None:
            self._question.close()


def open_schemas(runtime: Runtime, config: Config, output: Address | None = None) -> Schemas | None:
    """None unless the config has a registry. `output` is where predictions go, if this run writes any."""
    topics: list[KafkaAddress] = []
    if output is not None and config.output.format == "avro":
        if config.registry.url is None:
            raise UsageError('config: `output.format = "avro"` needs `registry.url`, to register its schema')
        topics = [each for each in (output, *route_roles(config).values()) if isinstance(each, KafkaAddress)]
        if not topics:
            log.warning("`output.format` is for Kafka topics; a file or a pipe gets JSON")
    transcoder = open_transcoder(config)
    return None if transcoder is None else Schemas(runtime, config, transcoder, output, topics)
