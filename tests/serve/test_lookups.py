import re

from streamnb.engine import lookup
from tests.monitor.support import labelled_events
from tests.serve.support import serving


def pages(server, query):
    """Follow the Link headers to the end."""
    found, link = [], f"?{query}"
    while link:
        reply = server.get(f"/v1/events{link}")
        found.append([event["id"] for event in reply.json])
        link = reply.headers["Link"] and re.fullmatch(r'<(.*)>; rel="next"', reply.headers["Link"])[1]
    return found


def test_any_id_can_be_looked_up(server):
    ids = ["a/b/", "/events/", "é 😀", "%2F", "a?b#c", "a+b", "{x}", "two\nlines", "\0", "..", -7, 10**30]
    server.post("events", [{"id": each, "text": f"{each}!"} for each in ids])
    assert [server.event(each).json["event"]["text"] for each in ids] == [f"{each}!" for each in ids]
    assert server.get("/v1/events/a/b/").json["id"] == "a/b/"
    assert server.get("/v1/events/?id=..").json["id"] == ".."
    assert [server.get(f"/v1/events/{each}").status for each in ("", "%ff", "a/b")] == [400, 400, 404]


def test_a_waiting_label_is_no_event_and_one_with_fields_has_no_prediction(server):
    server.post("labels", [{"id": "early", "label": "spam"}, {"id": "own", "text": "hi", "label": "ham"}])
    assert server.event("early").status == 404
    assert server.event("own").json["prediction"] is None
    assert server.ids("limit=2") == ["own", "99"]


def test_filters_and_pages_agree_with_what_was_published(state, monkeypatch):
    monkeypatch.setattr(lookup, "STEP_BYTES", 2000)
    monkeypatch.setattr(lookup, "MAX_SEARCH_STEPS", 5)
    settings = {
        "input": {"tenant": "account"},
        "output": {"thresholds": {"spam": 0.9}},
        "labels": {"aliases": {"junk": "spam"}},
        # Periods are then short, so most of the events are in pages on the disk.
        "limits": {"remembered_bytes": 2**15},
    }
    events = [each | {"account": each["id"] % 3} for each in labelled_events(600, noise=0.1)]
    for event in events[::4]:
        del event["label"]
    with serving(state, settings) as server:
        rows = list(zip(events, server.post("events", events).json, strict=True))[::-1]
        assert server.monitor.engine.store.shards[0].pages.pages()
        for query, matches in {
            "limit=70": lambda *_: True,
            "status=unsure": lambda _, answer: answer["status"] == "unsure",
            "prediction=JUNK&labelled=false": lambda e, a: a["prediction"] == "spam" and "label" not in e,
            "tenant=2&labelled=true&status=": lambda e, _: e["account"] == 2 and "label" in e,
        }.items():
            expected = [str(event["id"]) for event, answer in rows if matches(event, answer)]
            assert [each for page in pages(server, query) for each in page] == expected != []
        # The work of a request is bounded, even where it finds nothing.
        assert len(none := pages(server, "prediction=eggs")) > 2 and not any(none)
        shown = server.event(5).json
        assert shown["tenant"] == "2" and "tenant" in shown["explanation"]["sensors"]


def test_a_class_is_found_under_turkish_capitals(state):
    with serving(state, {"labels": {"aliases": {"kararsız": "tarafsız"}}}) as server:
        examples = [{"text": "belki", "label": "tarafsız"}, {"text": "harika", "label": "iyi"}] * 10
        server.post("events", [*examples, {"id": "a", "text": "belki"}, {"id": "b", "text": "harika"}])
        for name in ("TARAFSIZ", "KARARSIZ"):
            assert server.ids(f"labelled=false&prediction={name}") == ["a"]


def test_an_answers_size_is_bounded(server, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_FOUND_BYTES", 2500)
    server.post("events", [{"id": f"long{number}", "text": "x" * 1000} for number in range(5)])
    assert pages(server, "labelled=false") == [["long4", "long3", "long2"], ["long1", "long0"]]


def test_a_bad_query_is_named(server):
    for query, named in {
        "status=maybe": "unsure",
        "labeled=true": "labelled",
        "labelled=yes": "true, false",
        "limit=0": "1 to 1000",
        "limit=1001": "1 to 1000",
        "limit=²": "1 to 1000",
        "before=7": "Link",
        "status=ok&status=unsure": "once",
        "tenant=a": "input.tenant",
    }.items():
        reply = server.get(f"/v1/events?{query.replace('²', '%C2%B2')}")
        assert reply.status == 400 and named in reply.json["detail"]
    assert server.ids(f"before=0-{'9' * 18}.7-1&limit=1&prediction=%ff") == []
