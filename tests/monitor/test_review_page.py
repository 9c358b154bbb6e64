"""A moderator at the page of a daemon that is fed over HTTP."""

import json
import re
import time
from contextlib import contextmanager
from functools import partialmethod
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from streamnb.engine import Engine
from tests.browser import HOSTILE, find, fits_its_window, opened, row_of
from tests.mail.made_up import mail
from tests.monitor.support import SPAM_AND_HAM, labelled_events, request
from tests.serve.support import eventually, serving

NARROW = {"width": 390, "height": 800}
TOKEN = "s3cret"
DAY = 86_400


class Client:
    """The daemon as another program sees it."""

    def __init__(self, port):
        self.port = port

    def ask(self, path, body=None):
        reply = request(self.port, path, body and json.dumps(body), {"Authorization": f"Bearer {TOKEN}"})
        assert reply.status in (200, 202), reply.text
        return reply.json

    def post(self, events):
        answers = self.ask("/v1/events", events)
        assert all("status" in answer for answer in answers), answers
        return answers

    def event(self, event_id):
        return self.ask(f"/v1/events/?{urlencode({'id': event_id})}")


@pytest.fixture
def served(tmp_path):
    @contextmanager
    def serve(settings):
        with serving(tmp_path / "state", settings) as server:
            yield Client(server.port)

    return serve


def ids_shown(page):
    return page.locator("#events .id")


def says(page, text):
    expect(page.locator("#activity")).to_contain_text(text)


def test_with_hostile_text_a_moderator_finds_an_unsure_message_labels_it_and_undoes_that(browser, served):
    spam, event_id, tenant = f"spam{HOSTILE}", f"../a/b?c#d&e=%2F {HOSTILE}", f"t&{HOSTILE}"
    text = f"today call {HOSTILE} \u202egnp.exe {'x' * 300}"
    settings = {
        "input": {"tenant": "account.id"},
        "model": {"classes": ["ham", spam]},
        "labels": {"id": "data.message_id", "label": "data.verdict"},
        "output": {"thresholds": dict.fromkeys(("ham", spam), 0.99)},
        "http": {"token": TOKEN},
    }
    with served(settings) as daemon, opened(browser, daemon.port) as page:
        history = labelled_events(300, noise=0.02)
        daemon.post([each | {"label": spam if each["label"] == "spam" else "ham"} for each in history])
        wanted = {"id": event_id, "text": text, "account": {"id": tenant}}
        published, *_ = daemon.post([wanted, {"id": "other", "text": text, "account": {"id": "other"}}])
        assert published["status"] == "unsure"
        before = daemon.event(event_id)["explanation"]

        expect(page.get_by_role("heading", name="A token is needed")).to_be_visible()
        page.get_by_label("Bearer token").fill("wröng")
        page.keyboard.press("Enter")
        expect(page.locator("#token-note")).to_contain_text("That token is wrong")
        page.get_by_label("Bearer token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_label("Unsure").check()
        page.get_by_label("Unlabelled").check()
        expect(ids_shown(page)).to_have_text(["other", event_id])
        page.get_by_label("Tenant", exact=True).first.fill(tenant)
        expect(ids_shown(page)).to_have_text([event_id])
        row_of(page, event_id).locator(".opener").click()
        expect(page.locator("#main-fields")).to_have_text(text.replace("\u202e", "[U+202E]"))
        expect(page.locator("#detail-id")).to_have_text(f"{event_id} of tenant {tenant}")
        expect(page.locator("#published")).to_contain_text("unsure")
        expect(page.locator("#explanation")).to_contain_text("All together")
        verdict, today = (page.locator(f"#{name} .verdict").text_content() for name in ("published", "today"))

        page.keyboard.press("2")
        says(page, f"labelled {spam}. Learned.")
        after = daemon.event(event_id)
        assert after["label"] == spam
        assert after["explanation"]["probabilities"][spam] > before["probabilities"][spam]
        expect(page.locator("#today .verdict")).not_to_have_text(today)
        expect(page.locator("#published .verdict")).to_have_text(verdict)
        row_of(page, event_id).get_by_role("button", name="Label as ham").click()
        says(page, "labelled ham. Learned.")
        page.keyboard.press("u")
        says(page, f"labelled {spam}. Learned.")
        expect(page.locator("#label-buttons").get_by_role("button", pressed=True)).to_contain_text(spam)
        page.get_by_role("button", name="Undo").click()
        says(page, "label removed. Unlearned.")
        undone = daemon.event(event_id)
        assert (undone["label"], undone["explanation"]["learned"]) == (None, before["learned"])
        expect(page.get_by_role("button", name="Undo")).to_be_disabled()

        assert page.locator("img").count() == 0
        assert fits_its_window(page)
        page.set_viewport_size(NARROW)
        assert fits_its_window(page)
        page.get_by_role("button", name="Events").click()
        expect(row_of(page, event_id).locator(".opener")).to_be_focused()
        assert fits_its_window(page)


def test_rows_stay_under_the_pointer_and_any_id_is_found(browser, served):
    with served(SPAM_AND_HAM) as daemon, opened(browser, daemon.port) as page:
        expect(page.locator("#list-empty")).to_contain_text("No event is remembered yet")
        daemon.post([{"id": odd, "text": "odd"} for odd in ("..", 2**62 + 1)] + labelled_events(60))
        expect(ids_shown(page).first).to_have_text("59")
        row_of(page, "58").hover()
        place = row_of(page, "58").bounding_box()
        daemon.post(labelled_events(3, first_id=60))
        expect(page.locator("#show-new")).to_have_text("Show 3 new")
        assert row_of(page, "58").bounding_box() == place
        page.mouse.move(0, 0)
        expect(ids_shown(page).first).to_have_text("62")
        page.get_by_role("button", name="Look further back").click()
        expect(ids_shown(page)).to_have_count(65)

        page.get_by_label("Verdict").select_option("spam")
        expected = [each["id"] for each in daemon.ask("/v1/events?prediction=spam")]
        expect(ids_shown(page)).to_have_text(expected)
        page.get_by_label("Unsure").check()
        expect(page.locator("#list-empty")).to_contain_text("no class has a threshold")

        for odd in ("..", str(2**62 + 1)):
            find(page, odd)
            expect(page.locator("#today .verdict")).to_be_visible()
            page.keyboard.press("1")
            says(page, f"{odd}: labelled ham. Learned.")
            assert daemon.event(odd)["label"] == "ham"
        find(page, "gone")
        expect(page.locator("#detail-note")).to_contain_text(
            "has left the window: events are kept for up to 24 h"
        )
        expect(page.locator("#detail")).to_be_hidden()


def label_in_row(page, event_id, name):
    row_of(page, event_id).get_by_role("button", name=f"Label as {name}").click()


def test_undo_restores_another_moderators_earlier_label_and_spares_a_later_one(browser, served):
    with served(SPAM_AND_HAM) as daemon, opened(browser, daemon.port) as page:
        daemon.post([{"id": "e1", "text": "hello"}])
        row_of(page, "e1").hover()
        daemon.post(labelled_events(60))
        expect(page.locator("#show-new")).to_be_visible()
        daemon.ask("/v1/labels", {"id": "e1", "label": "ham"})
        label_in_row(page, "e1", "spam")
        says(page, "labelled spam. Learned.")
        daemon.post([{"id": "e2", "text": "hello"}])
        page.keyboard.press("n")
        expect(row_of(page, "59")).to_be_visible()
        page.keyboard.press("u")
        says(page, "e1: labelled ham. Learned.")
        assert daemon.event("e1")["label"] == "ham"

        find(page, "e2")
        page.locator("#label-buttons").get_by_role("button", name="Label as spam").click()
        says(page, "e2: labelled spam. Learned.")
        daemon.ask("/v1/labels", {"id": "e2", "label": "ham"})
        page.keyboard.press("u")
        says(page, "e2: not undone, because its label has been changed since")
        assert daemon.event("e2")["label"] == "ham"


def test_slips_of_the_hand_label_nothing(browser, served):
    long_id = "0b9f6a52-7c1e-4d0a-9a55-3f2f1c8e7d41"
    settings = {"labels": {"aliases": {"junk": "spam"}}}
    with served(settings) as daemon:
        daemon.post([*labelled_events(9), *({"id": each, "text": "hi"} for each in (" e1 ", "e2", long_id))])
        with opened(browser, daemon.port, viewport=NARROW) as page:
            remarks = row_of(page, long_id).locator(".remarks")
            assert remarks.evaluate("(line) => line.scrollWidth <= line.clientWidth")
            for event_id in ("e2", long_id):
                label_in_row(page, event_id, "ham")
                says(page, f"{event_id}: labelled ham. Learned.")
            page.get_by_role("button", name="Undo").dblclick()
            says(page, f"{long_id}: label removed. Unlearned.")
            page.get_by_label("Event id").press_sequentially("u12")
            find(page, " e1 ")
            for typed, said in (("SPAM", "Learned."), ("Junk", "No change.")):
                page.get_by_label("A new class").fill(typed)
                page.keyboard.press("Enter")
                says(page, f"labelled spam. {said}")
            assert [daemon.event(each)["label"] for each in (" e1 ", "e2", long_id)] == ["spam", "ham", None]
            page.keyboard.press("Escape")
            page.keyboard.press("u")
            says(page, "label removed. Unlearned.")


def test_a_label_that_fails_stays_marked_and_one_without_an_answer_can_be_undone(browser, served):
    settings = SPAM_AND_HAM | {"input": {"time": "time"}}
    with served(settings) as daemon, opened(browser, daemon.port) as page:
        now = time.time()
        daemon.post([{"id": each, "text": "hi", "time": now - 2 * DAY} for each in ("e1", "e2", "e3")])
        busy = {"reason": "busy", "detail": "it is busy"}
        page.route("**/v1/labels", lambda route: route.fulfill(status=503, json=busy), times=1)
        label_in_row(page, "e1", "spam")
        says(page, "e1: the label was not saved, because it is busy")
        page.route("**/v1/labels", lambda route: (route.fetch(), route.abort()), times=1)
        label_in_row(page, "e2", "spam")
        says(page, "e2: the label may not have been saved")
        assert daemon.event("e2")["label"] == "spam"
        page.keyboard.press("u")
        says(page, "e2: label removed. Unlearned.")
        assert daemon.event("e2")["label"] is None
        expect(row_of(page, "e1")).to_contain_text("label was not saved")

        daemon.post([{"id": f"later{number}", "text": "hi", "time": now} for number in range(2000)])
        eventually(lambda: request(daemon.port, "/v1/events/e3").status == 404)
        label_in_row(page, "e3", "spam")
        says(page, "e3: the label was not saved, because the event has left the window")


def test_any_fields_and_many_classes_by_keyboard_and_at_390_px(browser, served):
    fields = {"raw": "email", "size": "number", "vec": "vector", "city": "category", "tags": "tokens"}
    events = [
        {
            "id": f"e{number}",
            "raw": mail(("ham", "spam")[number % 2], number).decode(),
            "size": number % 20,
            "vec": [number % 20, 1, 2, 3, 4, 5],
            "city": f"city{number % 2}",
            "tags": ["a", "b"],
            "label": f"class {number % 20}",
        }
        for number in range(60)
    ]
    with served({"fields": fields}) as daemon:
        daemon.post(events)
        with opened(browser, daemon.port, "#id=e59", viewport=NARROW) as page:
            for shown in ("note 59", "your cash prize", "someone59@prizes.example", "(6 numbers)", "city1"):
                expect(page.locator("#main-fields")).to_contain_text(shown)
            page.get_by_text("more fields").click()
            expect(page.get_by_text("host:www.prizes.example")).to_be_visible()
            expect(page.locator("#label-buttons button")).to_have_count(20)
            expect(page.locator("#explanation")).to_contain_text("Likeliest classes")
            colour = "(buttons) => buttons.map((button) => getComputedStyle(button).color)"
            assert len(set(page.locator("#label-buttons button").evaluate_all(colour))) == 20
            assert fits_its_window(page)
            expect(ids_shown(page)).to_have_count(50)
            expect(page.locator("#label .chip")).to_have_text("class 19")
            assert page.locator("#label .chip").evaluate("(chip) => chip.scrollWidth <= chip.clientWidth")
            for key in "jjk3":
                page.keyboard.press(key)
            says(page, "e58: labelled class 2. Learned.")
            page.get_by_label("A new class").fill("J 1")
            page.keyboard.press("Enter")
            says(page, "e58: labelled J 1. Learned.")
            expect(page.locator("#label-buttons button")).to_have_count(21)
            page.get_by_role("button", name="Remove label").click()
            says(page, "e58: label removed. Unlearned.")
            assert daemon.event("e58")["label"] is None
            expect(page.get_by_label("city")).to_have_attribute("placeholder", "such as city0, city1")
            unnamed = re.compile(r"- (button|textbox|searchbox|combobox|checkbox):?$", re.MULTILINE)
            assert not unnamed.search(page.locator("body").aria_snapshot())


def test_a_frozen_model_is_not_said_to_learn(browser, served, monkeypatch):
    monkeypatch.setattr(Engine, "__init__", partialmethod(Engine.__init__, learn=False))
    with served(SPAM_AND_HAM) as daemon, opened(browser, daemon.port) as page:
        daemon.post([{"id": "e1", "text": "hello"}])
        row_of(page, "e1").get_by_role("button", name="Label as spam").click()
        says(page, "the model is frozen")
        expect(page.get_by_role("button", pressed=True)).to_have_count(0)
