"""The HTTP routes and their handlers."""

import asyncio
import hmac
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Literal, cast, get_args

import msgspec
from aiohttp import hdrs, web

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.errors import BadMessageError, EmbeddingError
from streamnb.monitor.catalog import Metric
from streamnb.monitor.http.pacing import CpuBudget
from streamnb.monitor.http.page import render_page
from streamnb.monitor.metrics import exposition
from streamnb.monitor.metrics.samples import Sample, samples_by_label
from streamnb.monitor.observer import Monitor

BODY_WITHIN_SECONDS = 10.0
ANSWER_WITHIN_SECONDS = 10.0

Explain = Literal["none", "sensors", "tokens"]


def make_application(
    monitor: Monitor, config: Config, token: str | None, budget: CpuBudget
) -> web.Application:
    predictor = _Predictor(monitor, config, token, budget)
    metrics = exposition.Exposition(lambda: [*monitor.samples(), *predictor.samples()])
    page = render_page(config, needs_token=token is not None)

    async def get_page(_: web.Request) -> web.Response:
        return web.Response(text=page.html, content_type="text/html", headers=page.headers)

    async def get_summary(_: web.Request) -> web.Response:
        return _json(msgspec.json.encode(monitor.summary()))

    async def get_metrics(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={hdrs.CONTENT_TYPE: exposition.CONTENT_TYPE})

    async def get_health(_: web.Request) -> web.Response:
        return _probe(monitor.is_healthy(), "the loop has stopped turning")

    async def get_readiness(_: web.Request) -> web.Response:
        return _probe(monitor.engine is not None, "state is not loaded")

    application = web.Application()
    application.add_routes(
        [
            web.get("/", get_page),
            web.get("/summary.json", get_summary),
            web.get("/metrics", get_metrics),
            web.get("/healthz", get_health),
            web.get("/readyz", get_readiness),
            web.post("/v1/predict", predictor.answer),
        ]
    )
    application.on_cleanup.append(predictor.close)
    return application


def _probe(passed: bool, failure: str) -> web.Response:
    if passed:
        return web.Response(text="ok\n")
    return web.Response(text=f"{failure}\n", status=HTTPStatus.SERVICE_UNAVAILABLE)


def _json(body: bytes, status: int = HTTPStatus.OK) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


class _RefusedError(Exception):
    """A refused request, with the JSON response that says why."""

    def __init__(self, status: HTTPStatus, reason: str, detail: str) -> None:
        self.response = _json(msgspec.json.encode({"reason": reason, "detail": detail}), status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        elif status == HTTPStatus.SERVICE_UNAVAILABLE:
            self.response.headers[hdrs.RETRY_AFTER] = "1"


class _Predictor:
    """The handler of POST /v1/predict.

    It calls the engine on another thread, so that probes never wait for the engine's lock.
    """

    def __init__(self, monitor: Monitor, config: Config, token: str | None, budget: CpuBudget) -> None:
        self._monitor, self._token, self._budget = monitor, token, budget
        self._max_body_bytes = config.limits.message_bytes
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="predict")
        # Requests wait here, where the budget paces them. The limit on connections bounds their number.
        self._queue = asyncio.Lock()
        self._answers = Counter(dict.fromkeys(("200", "400", "401", "408", "413", "503"), 0))

    async def answer(self, request: web.Request) -> web.Response:
        try:
            self._check_token(request)
            explain = _read_explain(request)
            response = _json(await self._predict(await self._read_body(request), explain))
        except _RefusedError as refusal:
            response = refusal.response
        self._answers[str(response.status)] += 1
        return response

    def samples(self) -> list[Sample]:
        return list(samples_by_label(Metric.HTTP_REQUESTS, self._answers))

    async def close(self, _: web.Application) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _check_token(self, request: web.Request) -> None:
        if self._token is None:
            return
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        matches = given.isascii() and hmac.compare_digest(given.strip(), self._token)
        if scheme.lower() != "bearer" or not matches:
            raise _RefusedError(
                HTTPStatus.UNAUTHORIZED, "unauthorized", "the bearer token is missing or wrong"
            )

    async def _read_body(self, request: web.Request) -> bytes:
        self._check_size(request.content_length or 0)
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_WITHIN_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._check_size(len(body))
        except TimeoutError:
            detail = f"the body did not arrive within {BODY_WITHIN_SECONDS:g} s"
            raise _RefusedError(HTTPStatus.REQUEST_TIMEOUT, "timeout", detail) from None
        except web.RequestPayloadError:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "bad_request", "the body is malformed") from None
        return bytes(body)

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_body_bytes:
            detail = f"the body is over limits.message_bytes ({self._max_body_bytes})"
            raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", detail)

    async def _predict(self, body: bytes, explain: Explain | None) -> bytes:
        try:
            async with asyncio.timeout(ANSWER_WITHIN_SECONDS), self._queue:
                if (engine := self._monitor.engine) is None:
                    raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "not_ready", "state is not loaded")
                return await asyncio.wrap_future(self._worker.submit(self._ask, engine, body, explain))
        except BadMessageError as error:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, error.reason, error.detail) from None
        except EmbeddingError as error:
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "embedding_failed", str(error)) from None
        except TimeoutError:
            detail = f"the model was not free within {ANSWER_WITHIN_SECONDS:g} s"
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "busy", detail) from None

    def _ask(self, engine: Engine, body: bytes, explain: Explain | None) -> bytes:
        started = time.thread_time()
        try:
            return engine.predict(body, explain)
        finally:
            self._budget.spend(time.thread_time() - started)


def _read_explain(request: web.Request) -> Explain | None:
    explain = request.query.get("explain")
    if explain is not None and explain not in get_args(Explain):
        detail = f"explain must be one of {', '.join(get_args(Explain))}"
        raise _RefusedError(HTTPStatus.BAD_REQUEST, "bad_request", detail)
    return cast(Explain | None, explain)
