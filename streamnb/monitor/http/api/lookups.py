"""GET /v1/events and GET /v1/events/ID: from a request to the work that answers it."""

import re
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlencode

import msgspec
from aiohttp import hdrs, web

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.lookup import Cursor, OtherShardError, Search, latest_events, look_up
from streamnb.fields.tenant import tenant_name
from streamnb.model.steps import STATUSES
from streamnb.monitor.http.answers import RefusedError, bad_request, json_response

DEFAULT_LIMIT, MAX_LIMIT = 50, 1000
PARAMETERS = ("status", "prediction", "tenant", "labelled", "limit", "before")
SHARDS_HEADER = "Streamnb-Shards"

_CURSOR = re.compile(r"[0-9]{1,9}-[0-9]{1,18}(\.[0-9]{1,9}-[0-9]{1,18})*")

Lookup = Callable[[Engine], web.Response]


def one_event(request: web.Request) -> Lookup:
    """The id is the rest of the path or else `?id=`, since clients tidy `.` and `..` out of a path."""
    written = request.raw_path.partition("?")[0].partition("/events/")[2]
    try:
        in_path = unquote_to_bytes(written.encode(errors="surrogateescape"))
        event_id = (in_path or request.query.get("id", "").encode(errors="surrogateescape")).decode()
    except UnicodeError:
        raise bad_request("the id is not UTF-8") from None
    if not event_id:
        raise bad_request("name an event as /v1/events/ID, or list them at /v1/events")
    return partial(_one_event, event_id)


def some_events(request: web.Request, config: Config) -> Lookup:
    query = {name: value for name, value in request.query.items() if value}  # a form sends empty ones
    for name in query.keys() - set(PARAMETERS):
        raise bad_request(f"there is no parameter {name!r}; there are {', '.join(PARAMETERS)}")
    if any(len(request.query.getall(name)) > 1 for name in query):
        raise bad_request("a parameter may be given only once")
    if "tenant" in query and not config.input.tenant:
        raise bad_request("events have no tenant, since the config has no `input.tenant`")
    limit, before = query.get("limit", str(DEFAULT_LIMIT)), query.get("before")
    if not (re.fullmatch("[0-9]{1,9}", limit) and 0 < int(limit) <= MAX_LIMIT):
        raise bad_request(f"limit must be a number from 1 to {MAX_LIMIT}")
    if before and not _CURSOR.fullmatch(before):
        raise bad_request("before must be taken from the Link header of an earlier answer")
    cursor = {int(shard): int(number) for shard, number in re.findall(r"(\d+)-(\d+)", before or "")}
    labelled, prediction = _choice(query, "labelled", ("true", "false")), query.get("prediction")
    search = Search(
        _choice(query, "status", STATUSES),
        prediction and config.class_named(prediction),
        tenant_name(query.get("tenant")),
        None if labelled is None else labelled == "true",
    )
    return partial(_some_events, search, int(limit), cursor, query)


def _choice(query: dict[str, str], name: str, choices: tuple[str, ...]) -> str | None:
    if name in query and query[name].lower() not in choices:
        raise bad_request(f"{name} must be one of {', '.join(choices)}")
    return query[name].lower() if name in query else None


def _one_event(event_id: str, engine: Engine) -> web.Response:
    try:
        event = look_up(engine, event_id)
    except OtherShardError as error:
        detail = (
            f"this id belongs to shard {error.shard} of {engine.store.shard_count}, which another replica "
            "holds or this one is still loading: ask the other replicas. Any replica takes its label"
        )
        raise RefusedError(HTTPStatus.MISDIRECTED_REQUEST, "other_replica", detail) from None
    if event is None:
        detail = "no event with this id is remembered: it has not come, or its window has passed"
        raise RefusedError(HTTPStatus.NOT_FOUND, "unknown_event", detail)
    return json_response(msgspec.json.encode(event))


def _some_events(
    search: Search, limit: int, before: Cursor, query: dict[str, str], engine: Engine
) -> web.Response:
    found = latest_events(engine, search, limit, before)
    response = json_response(msgspec.json.encode(found.events))
    response.headers[SHARDS_HEADER] = f"{len(engine.store.shards)}/{engine.store.shard_count}"
    if found.next:
        cursor = ".".join(f"{shard}-{number}" for shard, number in found.next.items())
        rest = urlencode(query | {"before": cursor}, errors="surrogateescape")
        response.headers[hdrs.LINK] = f'<?{rest}>; rel="next"'
    return response
