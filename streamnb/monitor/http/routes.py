"""The HTTP application: the page, the metrics and the probes, beside the routes of `api`."""

from http import HTTPStatus

import msgspec
from aiohttp import hdrs, web

from streamnb.monitor.http.answers import json_response
from streamnb.monitor.http.api.handlers import Api
from streamnb.monitor.http.page import render_page
from streamnb.monitor.http.service import Service
from streamnb.monitor.metrics import exposition


def make_application(service: Service, api: Api) -> web.Application:
    monitor, config = service.monitor, service.config
    metrics = exposition.Exposition(lambda: [*monitor.samples(), *api.samples()])
    page = render_page(config, needs_token=service.token is not None)

    async def get_page(_: web.Request) -> web.Response:
        return web.Response(text=page.html, content_type="text/html", headers=page.headers)

    async def get_summary(_: web.Request) -> web.Response:
        return json_response(msgspec.json.encode(monitor.summary()))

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
            *api.routes(),
        ]
    )
    application.on_cleanup.append(api.close)
    return application


def _probe(passed: bool, failure: str) -> web.Response:
    if passed:
        return web.Response(text="ok\n")
    return web.Response(text=f"{failure}\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
