"""The addresses of sources and sinks: a path, `-`, or `kafka://HOST:PORT[,HOST:PORT]/TOPIC`."""

import re

from msgspec import Struct

from streamnb.errors import UsageError

STANDARD_STREAM = "-"

_KAFKA_FORM = "kafka://HOST:PORT[,HOST:PORT]/TOPIC"
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_SERVER = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")  # what a broker accepts
_MAX_PORT = 65535


class FileAddress(Struct, frozen=True):
    """A path, or `-` for a standard stream."""

    path: str

    @property
    def is_standard(self) -> bool:
        """Whether it is `-`: standard input as a source, standard output as a sink."""
        return self.path == STANDARD_STREAM

    def __str__(self) -> str:
        return self.path


class KafkaAddress(Struct, frozen=True):
    """A topic and the bootstrap servers of its cluster."""

    servers: tuple[str, ...]
    topic: str

    def __str__(self) -> str:
        return f"kafka://{','.join(self.servers)}/{self.topic}"


Address = FileAddress | KafkaAddress


def parse_address(text: str) -> Address:
    """Parse the address of a source or a sink, or raise `UsageError`.

    >>> parse_address("kafka://one:9092,two:9092/events")
    KafkaAddress(servers=('one:9092', 'two:9092'), topic='events')
    >>> parse_address("events.jsonl")
    FileAddress(path='events.jsonl')
    """
    if not text:
        raise UsageError(f"an address is empty: give a path, - or {_KAFKA_FORM}")
    if not _SCHEME.match(text) and not text.lower().startswith("kafka:"):
        return FileAddress(text)
    address = parse_cluster(text)
    if not address.topic:
        raise UsageError(f"{text} names no topic: write {_KAFKA_FORM}")
    return address


def parse_cluster(text: str) -> KafkaAddress:
    """Parse a Kafka address whose topic may be left out, and is then empty."""
    # Until a password and a query are ruled out, no message repeats the address.
    scheme = _SCHEME.match(text)
    if scheme is None or scheme[1].lower() != "kafka":
        found = f"{scheme[1]}:// is not supported" if scheme else "this is not a Kafka address"
        raise UsageError(f"{found}: write {_KAFKA_FORM}")
    if "@" in text or "?" in text:
        raise UsageError("a Kafka address takes no user, password or settings: put them under [kafka]")
    hosts, _, topic = text[scheme.end() :].removesuffix("/").partition("/")
    servers = tuple(server.strip() for server in hosts.split(","))
    for server in servers:
        match = _SERVER.fullmatch(server)
        if match is None or not 0 < int(match[1]) <= _MAX_PORT:
            raise UsageError(f"{server!r} is not HOST:PORT, as in localhost:9092; write {_KAFKA_FORM}")
    if topic and not _TOPIC.fullmatch(topic):
        raise UsageError(f"{topic!r} is not a topic's name, which has up to 249 of A-Z a-z 0-9 . _ -")
    return KafkaAddress(servers, topic)
