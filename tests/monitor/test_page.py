"""The page's figures, and its box to try a message in."""

import json
import math
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from subprocess import PIPE

import pytest
from playwright.sync_api import expect

from streamnb.model.model import warm_up_explanations
from streamnb.monitor.http.page import MAX_FIELD_INPUTS
from tests.browser import HOSTILE, fits_its_window, opened
from tests.monitor.support import SPAM_AND_HAM, Rig, labelled_events, request, serving
from tests.support import STREAMNB, free_port


@contextmanager
def page_of(browser, rig):
    warm_up_explanations()
    rig.wait(1)
    with serving(rig) as port, opened(browser, port) as page:
        expect(page.locator("#state")).to_have_text("ready")
        yield page


def score(page, *values):
    for number, value in enumerate(values):
        page.locator("#try input, #try textarea").nth(number).fill(value)
    page.get_by_role("button", name="Score").click()


def test_figures_are_live_then_idle_and_then_dated(browser):
    rig = Rig()
    rig.wait(1)
    with ExitStack() as server, opened(browser, server.enter_context(serving(rig))) as page:
        expect(page.locator("#accuracy-note")).to_have_text("no label has come yet")
        expect(page.locator("#review-off")).to_contain_text(
            "set review = true under [http]", use_inner_text=True
        )
        expect(page.locator("#review-off")).to_be_visible()
        rig.feed(labelled_events(500))
        rig.wait(1)
        summary = rig.monitor.summary()
        expect(page.locator("#accuracy")).to_have_text(f"{summary.accuracy:.1%}")
        expect(page.locator("#majority")).to_have_text(f"{summary.baselines['majority']:.1%}")
        expect(page.locator("#throughput")).to_have_text("250")
        expect(page.locator("#weights .name")).to_have_text([name for name, _ in summary.weights])
        rig.wait(30)
        expect(page.locator("#throughput")).to_have_text("idle")
        expect(page.locator("#throughput-note")).to_have_text("last event 30 s ago")
        expect(page.locator("#figures")).to_have_css("opacity", "1")
        rig.monitor.lag({("in", 0): 201})
        expect(page.locator("#state")).to_have_text("behind")
        expect(page.locator("#trouble")).to_contain_text("201 records behind")
        server.close()
        expect(page.locator("#state")).to_have_text("not answering")
        expect(page.locator("#trouble")).to_contain_text(re.compile(r"What you see is from \d"))
        expect(page.locator("#throughput")).to_have_text("–")
        expect(page.locator("#figures")).not_to_have_css("opacity", "1")


def test_reasons_add_up_in_their_classes_colours_until_the_text_is_edited(browser):
    rig = Rig()
    rig.feed(labelled_events(500, noise=0))
    colours = set()
    with page_of(browser, rig) as page:
        for text, name in (("win cash, sorry", "spam"), ("lunch at home later, free", "ham")):
            score(page, text)
            expect(page.locator("#verdict .chip")).to_have_text(name)
            *points, total = (
                float(cell.replace("−", "-"))
                for cell in page.locator("#answer td:last-child").all_inner_texts()
            )
            shown = page.evaluate("(text) => ask('v1/predict', JSON.stringify({text}))", text)["body"]
            other = min(shown["probabilities"].values())
            assert total == pytest.approx(math.log(shown["probability"] / other), abs=0.01)
            assert sum(points) == pytest.approx(total, abs=0.005 * (len(points) + 1))
            for row in page.locator("#answer tr:has(.bar)").all():
                colour = row.locator(".bar").evaluate("(bar) => getComputedStyle(bar).backgroundColor")
                colours.add((row.locator(".chip").inner_text(), colour))
        assert sorted(name for name, _ in colours) == ["ham", "spam"]
        assert len({colour for _, colour in colours}) == 2
        page.locator("textarea").press("x")
        expect(page.locator("#answer")).to_be_hidden()
        shown = page.evaluate("[0, 0.0004, 0.5, 0.9986, 0.9996, 1].map(chance)")
        assert shown == ["<0.1%", "<0.1%", "50.0%", "99.9%", ">99.9%", ">99.9%"]


def test_hostile_names_and_words_stay_text(browser):
    rig = Rig({"fields": {HOSTILE: "tokens"}, "model": {"classes": [HOSTILE, "__proto__"]}})
    word = "<img/src=x/onerror=alert(1)>"
    rig.feed([{HOSTILE: [word], "label": HOSTILE}, {HOSTILE: ["plain"], "label": "__proto__"}] * 20)
    rig.feed([{HOSTILE: [word], "label": HOSTILE}, {HOSTILE: ["plain"]}] * 1200)
    with page_of(browser, rig) as page:
        score(page, word)
        expect(page.locator("#verdict .chip")).to_have_text(HOSTILE)
        expect(page.locator("#try-explanation")).to_contain_text(word)
        for place in ("#try", "#weights"):
            expect(page.locator(place)).to_contain_text(HOSTILE)
        expect(page.locator("#warnings")).to_contain_text("<img src=x")
        score(page, "plain")
        expect(page.locator("#verdict .chip")).to_have_text("__proto__")
        assert page.locator("img").count() == 0
        assert fits_its_window(page)


def test_every_type_of_field_and_a_token(browser):
    fields = {"user.age": "number", "city": "category", "outside": "posterior"}
    rig = Rig(SPAM_AND_HAM | {"fields": fields, "http": {"token": "s3cret"}})
    rig.feed(
        [
            {"user": {"age": age + number % 5}, "city": city, "label": label}
            for number in range(30)
            for age, city, label in ((20, "north", "spam"), (60, "south", "ham"))
        ]
    )
    with page_of(browser, rig) as page:
        page.get_by_label("Bearer token").fill("wrong")
        score(page, "61", "south", '{"ham": 0.8, "spam": 0.2}')
        expect(page.locator("#error")).to_have_text("the bearer token is missing or wrong")
        page.get_by_label("Bearer token").fill("s3cret")
        score(page)
        expect(page.locator("#verdict .chip")).to_have_text("ham")
        for name in fields:
            expect(page.locator("#try-explanation")).to_contain_text(name)
        expect(page.locator("#unknown")).to_be_empty()
        score(page, "61", "South")
        expect(page.locator("#unknown")).to_have_text("city: the model has not learned the value “South”.")
        score(page, "old")
        expect(page.locator("#error")).to_contain_text("`user.age` must be a number")
        expect(page.locator("#answer")).to_be_hidden()


def test_many_fields_are_typed_as_json_even_before_any_class(browser):
    rig = Rig({"fields": {f"x{number}": "number" for number in range(MAX_FIELD_INPUTS + 1)}})
    with page_of(browser, rig) as page:
        score(page, '{"x3": 1.5}')
        expect(page.locator("#verdict")).to_contain_text("no class yet")


def test_the_first_explained_request_compiles_nothing():
    port = free_port()
    command = [*STREAMNB, "run", "--input", "-", "--output", "-", "--http", f"127.0.0.1:{port}"]
    printing_kernels = os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=printing_kernels) as daemon:

        def printed_before_the_answer(event):
            print(json.dumps(event), file=daemon.stdin, flush=True)
            return list(takewhile(lambda line: not line.startswith("{"), daemon.stdout))

        first, second, third = labelled_events(3)
        assert printed_before_the_answer(first | {"label": "ham"})
        printed_before_the_answer(second | {"label": "spam"})
        assert request(port, "/v1/predict?explain=tokens", {"text": "win"}).json["reasons"]
        assert printed_before_the_answer(third) == []


def test_the_policy_allows_only_the_pages_own_script():
    with serving(Rig()) as port:
        policy = request(port, "/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_what_needs_no_token_holds_no_content():
    rig = Rig(SPAM_AND_HAM | {"fields": {"city": "category"}, "http": {"token": "s3cret", "review": True}})
    rig.feed([{"id": "private-id", "city": "private-city", "label": "ham"}])
    rig.wait(1)
    with serving(rig) as port:
        for path in ("/", "/summary.json", "/capabilities.json"):
            reply = request(port, path)
            assert (reply.status, re.search("private-|s3cret", reply.text)) == (200, None)
