"""The handlers of the routes under /v1."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import TypeVar

import msgspec
from aiohttp import web

from streamnb.config.keys import VALUE
from streamnb.engine import Engine
from streamnb.engine.records import Answer
from streamnb.errors import BadMessageError, EmbeddingError, ReadOnlyError, StreamnbError, UnavailableError
from streamnb.model.spec import embedded_fields
from streamnb.monitor.catalog import Metric
from streamnb.monitor.http.answers import RefusedError, as_list, bad_request, json_response
from streamnb.monitor.http.api import lookups
from streamnb.monitor.http.api.access import Access
from streamnb.monitor.http.api.batching import Batcher
from streamnb.monitor.http.api.bodies import BodyReader, as_mail, as_text, list_items, with_hint
from streamnb.monitor.http.api.openapi import EXPLAIN, describe
from streamnb.monitor.http.connections import Connections
from streamnb.monitor.http.pacing import CpuBudget
from streamnb.monitor.http.service import Service
from streamnb.monitor.metrics.samples import Sample

GROUP_ITEMS = 2048
PREDICTED_AT_ONCE = 256  # for which the stream may have to wait
EMBEDDING_SECONDS = 0.1  # that an answer may take longer, for each text that a sentence model reads

_CODES = {
    "predict": (200, 400, 401, 408, 413, 429, 503),
    "events": (200, 400, 429, 503),
    "labels": (202, 400, 429, 503),
    "lookup": (200, 404, 429, 503),
}

Handler = Callable[[web.Request], Awaitable[web.Response]]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Api:
    """The handlers. They call the engine on another thread, so that probes never wait for its lock."""

    def __init__(self, service: Service, budget: CpuBudget, connections: Connections) -> None:
        self._service, self._budget, self._connections = service, budget, connections
        self._access = Access(service.token, service.host)
        body_bytes, intake = service.config.limits.message_bytes, service.intake
        self._bodies = BodyReader(body_bytes)
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="predict")
        self._takes_mail = VALUE in service.config.fields
        item_seconds = EMBEDDING_SECONDS * len(embedded_fields(service.config))
        batcher = partial(Batcher[bytes, Answer], group_bytes=body_bytes, item_seconds=item_seconds)
        self._predictions = {
            explain: batcher(partial(self._submit, partial(_predict, explain)), PREDICTED_AT_ONCE)
            for explain in (None, *EXPLAIN)
        }
        self._lookups = Batcher(partial(self._submit, _look_up), 1, 0)
        self._events = intake.events and batcher(intake.events, GROUP_ITEMS)
        self._labels = intake.labels and batcher(intake.labels, GROUP_ITEMS)
        routes = _CODES if service.has_review else ["predict"]
        self._answers = Counter({(route, code): 0 for route in routes for code in _CODES[route]})

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/predict", self._counted("predict", self._post_predict)),
            web.post("/v1/events", self._counted("events", self._post_events)),
            web.post("/v1/labels", self._counted("labels", self._post_labels)),
            web.get("/v1/events", self._counted("lookup", self._get_events)),
            web.get(r"/v1/events/{id:[\s\S]*}", self._counted("lookup", self._get_event)),
            web.get("/capabilities.json", self._get_capabilities),
            web.get("/openapi.json", self._get_description),
        ]

    def samples(self) -> list[Sample]:
        counts = [(route, str(code), count) for (route, code), count in self._answers.items()]
        return [
            *(Sample(Metric.HTTP_ANSWERS, count, (route, code)) for route, code, count in counts),
            *(
                Sample(Metric.HTTP_REQUESTS, count, (code,))
                for route, code, count in counts
                if route == "predict"
            ),
        ]

    async def close(self, _: web.Application) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _counted(self, route: str, handler: Handler) -> Handler:
        """The handler, with its errors turned into refusals and its answers counted."""

        async def answer(request: web.Request) -> web.Response:
            try:
                response = await handler(request)
            except (RefusedError, BadMessageError, UnavailableError, ReadOnlyError, StreamnbError) as error:
                response = _as_refusal(error).response()
            self._answers[route, response.status] += 1
            self._connections.note_answer(request.transport, response.content_length or 0)
            if self._connections.is_crowded:
                response.force_close()
            return response

        return answer

    async def _post_predict(self, request: web.Request) -> web.Response:
        self._access.check_token(request)
        explain = request.query.get("explain")
        if explain not in self._predictions:
            raise bad_request(f"explain must be one of {', '.join(EXPLAIN)}")
        return await self._post(request, self._predictions[explain], HTTPStatus.OK)

    async def _post_events(self, request: web.Request) -> web.Response:
        self._access.check_private(request)
        if self._events is None:
            detail = "only `streamnb serve` takes events over HTTP; /v1/predict scores one and forgets it"
            raise RefusedError(HTTPStatus.NOT_FOUND, "not_enabled", detail)
        if "explain" in request.query:
            raise bad_request("`output.explain` decides here; /v1/events/ID explains an event afterwards")
        return await self._post(request, self._events, HTTPStatus.OK)

    async def _post_labels(self, request: web.Request) -> web.Response:
        self._check_review(request)
        if self._labels is None:
            raise ReadOnlyError(self._service.intake.labels_refusal)
        return await self._post(request, self._labels, HTTPStatus.ACCEPTED)

    async def _get_events(self, request: web.Request) -> web.Response:
        self._check_review(request)
        lookup = lookups.some_events(request, self._service.config)
        return (await self._wait(request, self._lookups.ask([lookup], 0)))[0]

    async def _get_event(self, request: web.Request) -> web.Response:
        self._check_review(request)
        return (await self._wait(request, self._lookups.ask([lookups.one_event(request)], 0)))[0]

    async def _get_description(self, _: web.Request) -> web.Response:
        return json_response(msgspec.json.encode(describe(self._service)))

    async def _get_capabilities(self, _: web.Request) -> web.Response:
        service, engine = self._service, self._service.monitor.engine
        takes_labels = service.has_review and self._labels is not None
        refusal = service.intake.labels_refusal if service.has_review else _REVIEW_IS_OFF
        capabilities = {
            "token": service.token is not None,
            "lookups": service.has_review,
            "labels": takes_labels,
            "events": self._events is not None,
            "labels_refusal": None if takes_labels else refusal,
            "classes": list(engine.model.classes) if engine else service.config.model.class_names,
        }
        return json_response(msgspec.json.encode(capabilities))

    def _check_review(self, request: web.Request) -> None:
        if not self._service.has_review:
            raise RefusedError(HTTPStatus.NOT_FOUND, "not_enabled", _REVIEW_IS_OFF)
        self._access.check_private(request)

    async def _post(self, request: web.Request, batcher: Batcher[bytes, Answer], status: int) -> web.Response:
        received = await self._bodies.read(request)
        try:
            body = as_text(received)
            items = list_items(body)
            if self._takes_mail and batcher is not self._labels:
                if items:
                    items = list(map(as_mail, items))
                else:
                    body = as_mail(body)
            if items == [] and batcher in (self._events, self._labels):  # /v1/predict has always refused it
                return json_response(b"[]", status)
            if items:
                answers = await self._wait(request, batcher.ask(items, len(body)))
                return json_response(as_list(answers), status)
            (answer,) = await self._wait(request, batcher.ask([body], len(body)))
        finally:
            self._bodies.release(len(received))
        if isinstance(answer, BadMessageError):
            raise with_hint(answer, body)
        return json_response(answer, status)

    async def _wait(self, request: web.Request, results: Awaitable[list[Result]]) -> list[Result]:
        transport = request.transport
        self._connections.set_waiting(transport, True)
        try:
            return await results
        finally:
            self._connections.set_waiting(transport, False)

    def _submit(
        self, work: Callable[[Engine, list[Item]], list[Result]], items: list[Item]
    ) -> Future[list[Result]]:
        if (engine := self._service.monitor.engine) is None:
            raise UnavailableError("not_ready", "state is not loaded")

        def charged() -> list[Result]:
            started = time.thread_time()
            try:
                return work(engine, items)
            finally:
                self._budget.spend(time.thread_time() - started)

        return self._worker.submit(charged)


_REVIEW_IS_OFF = "showing events and taking labels is off: set `review = true` under [http]"


def _predict(explain: str | None, engine: Engine, messages: Sequence[bytes]) -> list[Answer]:
    parts = (
        messages[start : start + PREDICTED_AT_ONCE] for start in range(0, len(messages), PREDICTED_AT_ONCE)
    )
    return [answer for part in parts for answer in engine.predict_many(part, explain)]


def _look_up(engine: Engine, wanted: list[lookups.Lookup]) -> list[web.Response]:
    return [lookup(engine) for lookup in wanted]


def _as_refusal(error: Exception) -> RefusedError:
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, BadMessageError):
        return RefusedError(HTTPStatus.BAD_REQUEST, error.reason, error.detail)
    if isinstance(error, ReadOnlyError):
        return RefusedError(HTTPStatus.CONFLICT, "read_only", str(error))
    if isinstance(error, UnavailableError):
        return RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, error.reason, error.detail)
    reason = "embedding_failed" if isinstance(error, EmbeddingError) else "storage_failed"
    return RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, reason, str(error))
