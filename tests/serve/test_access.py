"""The token, and other sites' pages. Headers are those that browsers send."""

import socket

import pytest

from streamnb.cli import main
from streamnb.errors import UsageError
from streamnb.monitor.http.server import HttpServer
from tests.browser import browser  # noqa: F401
from tests.monitor.support import Rig
from tests.serve.support import serving

EVENT = {"id": "a", "text": "hi", "label": "ham"}
TOKEN = {"Authorization": "Bearer s3cret"}


def statuses(server, headers):
    posts = [server.post(route, EVENT, headers) for route in ("events", "labels")]
    return [
        each.status
        for each in (*posts, server.get("/v1/events", headers), server.get("/v1/events/a", headers))
    ]


def test_without_a_token_only_this_machines_own_pages_and_programs_are_served(state):
    with serving(state) as server:
        own = f"localhost:{server.port}"
        rebound = f"site.example:{server.port}"
        for headers in (
            {"Sec-Fetch-Site": "cross-site", "Origin": "https://site.example", "Content-Type": "text/plain"},
            {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:3000", "Host": own},
            {"Origin": "http://localhost:3000", "Host": own},
            {"Origin": "null"},
            {"Host": rebound, "Origin": f"http://{rebound}", "Sec-Fetch-Site": "same-origin"},
            {"Host": rebound, "X-Forwarded-Host": own},
            {"Host": "localhost.site.example"},
        ):
            assert statuses(server, headers) == [403] * 4
        assert server.ids() == []
        for headers in (
            {},
            {"Host": own, "Origin": f"http://{own}"},
            {"Host": f"[::1]:{server.port}", "Sec-Fetch-Site": "same-origin"},
            {"Sec-Fetch-Site": "none"},
        ):
            assert statuses(server, headers) == [200, 202, 200, 200]
        for path in ("/", "/v1/events", "/v1/events/a"):
            headers = server.get(path).headers
            assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
            assert "Access-Control-Allow-Origin" not in headers


def test_in_a_browser_another_sites_page_can_neither_post_nor_read(browser, server):  # noqa: F811
    """The other site is this server's own /healthz, under a name that Chromium resolves to loopback."""
    other, own = f"http://site.localhost:{server.port}", f"http://127.0.0.1:{server.port}"
    page = browser.new_page()
    page.goto(f"{other}/healthz")
    outcomes = page.evaluate(
        """async own => {
            const body = '{"id": 1, "label": null}';
            await fetch(`${own}/v1/labels`, {method: "POST", mode: "no-cors", body}).catch(() => null);
            const frame = Object.assign(document.createElement("iframe"), {src: own});
            await new Promise(loaded => { frame.onload = loaded; document.body.append(frame); });
            return [
                await fetch(`${own}/v1/events`).then(() => "read", () => "blocked"),
                (await fetch("/v1/labels", {method: "POST", body})).status,
                (await fetch("/v1/events")).status,
            ];
        }""",
        own,
    )
    assert outcomes == ["blocked", 403, 403]
    assert not page.frames[1].url.startswith(own)
    assert server.metric("http_requests_total", route="labels", code="403") == 2
    page.goto(f"{own}/healthz")
    own_post = (
        """fetch("/v1/labels", {method: "POST", body: '{"id": 1, "label": null}'}).then(r => r.status)"""
    )
    assert page.evaluate(own_post) == 202


def test_with_a_token_a_proxy_works_and_nothing_else_does(state):
    with serving(state, {"http": {"token": "s3cret"}}) as server:
        assert statuses(server, {}) == statuses(server, {"Authorization": "Bearer other"}) == [401] * 4
        assert statuses(server, TOKEN | {"Sec-Fetch-Site": "cross-site"}) == [403] * 4  # a proxy added it
        for headers in (
            {"Host": "spam.example", "Origin": "https://spam.example", "Sec-Fetch-Site": "same-origin"},
            {"Host": "backend:9464", "Origin": "http://spam.example"},
        ):
            assert statuses(server, TOKEN | headers) == [200, 202, 200, 200]
        assert server.get("/capabilities.json").json["token"]
        assert "s3cret" not in server.get("/openapi.json").text
        assert not [path for path in state.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "::"])
def test_off_loopback_the_new_routes_need_a_token_to_start(state, host, monkeypatch, capsys):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    assert main(["serve", "--state", str(state), "--http", f"[{host}]:0"]) == 2
    assert "STREAMNB_HTTP_TOKEN" in capsys.readouterr().err and not state.exists()

    def make(settings):
        rig = Rig({"http": settings})
        return HttpServer(rig.monitor, rig.config, host, 0)

    with pytest.raises(UsageError, match="set a token"):
        make({"review": True})
    assert make({}) and make({"review": True, "token": "s3cret"})
