"""`[output.routes]`: the places that get a second copy of a prediction, by its class or its status."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

import msgspec

from streamnb.class_names import by_class
from streamnb.config import Config
from streamnb.errors import UsageError
from streamnb.transport.addresses import Address, parse_address


class _Verdict(msgspec.Struct, frozen=True, gc=False):
    """What a route goes by."""

    prediction: str | None
    status: str


_read_verdict = msgspec.json.Decoder(_Verdict).decode
_LIKE_A_TOPIC = re.compile(r"\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.(jsonl?|ndjson|csv|tsv|gz|txt|log|fifo)$", re.IGNORECASE)


def route_addresses(config: Config) -> dict[str, Address]:
    """Each route's address, by the route's name, such as `class.spam`."""
    addresses = {}
    for name, text in config.output.routes_by_name.items():
        try:
            addresses[name] = _route_address(text)
        except UsageError as error:
            raise UsageError(f"config: `output.routes.{name}`: {error}") from None
    return addresses


def _route_address(text: str) -> Address:
    if _LIKE_A_TOPIC.fullmatch(text) and not _FILE_SUFFIX.search(text):
        raise UsageError(f"write kafka://HOST:PORT/{text} for a topic, or ./{text} for a file")
    if text.lower().endswith((".csv.gz", ".tsv.gz")):
        raise UsageError("a table cannot be compressed: leave out .gz, or write JSON Lines")
    return parse_address(text)


def route_roles(config: Config) -> dict[str, Address]:
    """The routes' addresses, each once, by the config key that names it. Routes may share an address."""
    names = {address: name for name, address in route_addresses(config).items()}
    return {f"`output.routes.{name}`": address for address, name in names.items()}


class Router:
    """Chooses the routes of predictions."""

    def __init__(self, config: Config) -> None:
        self._addresses = route_addresses(config)
        routes = config.output.routes
        named = {name: f"class.{name}" for name in routes.get("class", ())}
        self._route_of_class = lru_cache(maxsize=1024)(
            partial(by_class, named, classes=config.model.class_names)
        )
        self._by_status = {status: f"status.{status}" for status in routes.get("status", ())}

    def split(self, predictions: Sequence[bytes]) -> tuple[dict[Address, list[int]], Counter[str]]:
        """The indexes of the predictions that each address gets, in order, and their number by route."""
        indexes: dict[Address, list[int]] = defaultdict(list)
        counts = Counter[str]()
        for index, verdict in enumerate(map(_read_verdict, predictions) if self._addresses else ()):
            of_class = verdict.status == "ok" and self._route_of_class(verdict.prediction or "")
            for name in filter(None, (of_class, self._by_status.get(verdict.status))):
                assert isinstance(name, str)
                counts[name] += 1
                chosen = indexes[self._addresses[name]]
                if not chosen or chosen[-1] != index:
                    chosen.append(index)
        return indexes, counts
