"""What lasts as long as the daemon does, through every restore."""

from typing import NamedTuple

from streamnb.config import Config
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.io.outputs import Outputs
from streamnb.transport.kafka.layout import GroupOptions
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.topics import InternalTopics
from streamnb.transport.protocol import MakeEngine, PipelineListener


class Context(NamedTuple):
    config: Config
    options: GroupOptions
    client: Client
    topics: InternalTopics
    outputs: Outputs
    transactional_id: str
    make_engine: MakeEngine
    events: PipelineListener

    def new_patience(self) -> OutageDeadline:
        return OutageDeadline(self.config.kafka.outage_seconds, self.options.input.servers)
