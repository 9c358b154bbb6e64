"""The parts of a replica that outlast its assignments."""

from typing import NamedTuple

from streamnb.config import Config
from streamnb.state.cache import Cache
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.group.batch_limit import BatchLimit
from streamnb.transport.kafka.group.peers import Peers
from streamnb.transport.kafka.io.outputs import Outputs
from streamnb.transport.kafka.io.schemas import Schemas
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.topics import InternalTopics
from streamnb.transport.kafka.topology import GroupOptions
from streamnb.transport.protocol import MakeEngine, PipelineListener


class ReplicaContext(NamedTuple):
    """A replica's settings, client and outputs, which every restore uses again."""

    runtime: Runtime
    config: Config
    options: GroupOptions
    client: Client
    topics: InternalTopics
    outputs: Outputs
    transactional_id: str
    make_engine: MakeEngine
    listener: PipelineListener
    peers: Peers
    cache: Cache | None
    has_labels_file: bool
    schemas: Schemas | None
    batch_limit: BatchLimit

    def new_outage_deadline(self) -> OutageDeadline:
        return OutageDeadline(self.runtime, self.config.kafka.outage_seconds, self.options.input.servers)
