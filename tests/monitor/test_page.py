from contextlib import contextmanager

from playwright.sync_api import expect

from streamnb.monitor.http.page import MAX_FIELD_INPUTS
from tests.monitor.support import SPAM_AND_HAM, Rig, labelled_events, request, serving

HOSTILE = "\"'></textarea></script><img src=x onerror=alert(1)>{{7*7}}"

expect.set_options(timeout=60_000)


@contextmanager
def opened(browser, rig):
    """The page, which must raise no error, open no dialog, break no policy and ask no other server."""
    rig.wait(1)
    troubles, urls = [], []
    with serving(rig) as port, browser.new_page() as page:
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: "Failed to load" in line.text or troubles.append(line.text))
        page.on("request", lambda sent: urls.append(sent.url))
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#state")).to_have_text("ready")
        yield page
    assert not troubles
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in urls)


def score(page, *values):
    for number, value in enumerate(values):
        page.locator("input, textarea").nth(number).fill(value)
    page.get_by_role("button", name="Score").click()


def test_figures_are_live_and_a_message_is_explained(browser):
    rig = Rig()
    with opened(browser, rig) as page:
        expect(page.locator("#accuracy-note")).to_have_text("no label has come yet")
        rig.feed(labelled_events(500))
        rig.wait(1)
        summary = rig.monitor.summary()
        expect(page.locator("#accuracy")).to_have_text(f"{summary.accuracy:.1%}")
        expect(page.locator("#majority")).to_have_text(f"{summary.baselines['majority']:.1%}")
        expect(page.locator("#throughput")).to_have_text("250")
        expect(page.locator("#weights .name")).to_have_text([name for name, _ in summary.weights])
        score(page, "win a cash prize")
        expect(page.locator("#verdict b")).to_have_text("spam")
        expect(page.locator("#words")).to_contain_text("cash")
        expect(page.locator("#evidence-title")).to_have_text("Log-odds of spam against ham")
        rig.monitor.engine_changed(None)
        expect(page.locator("#state")).to_have_text("loading state")


def test_hostile_names_and_words_stay_text(browser):
    rig = Rig({"fields": {HOSTILE: "tokens"}, "model": {"classes": [HOSTILE, "__proto__"]}})
    word = "<img/src=x/onerror=alert(1)>"
    rig.feed([{HOSTILE: [word], "label": HOSTILE}, {HOSTILE: ["plain"], "label": "__proto__"}] * 20)
    rig.feed([{HOSTILE: [word], "label": HOSTILE}, {HOSTILE: ["plain"]}] * 1200)
    with opened(browser, rig) as page:
        score(page, word)
        expect(page.locator("#verdict b")).to_have_text(HOSTILE)
        expect(page.locator("#words")).to_contain_text(word)
        expect(page.locator("#probabilities")).to_contain_text("__proto__")
        for place in ("form", "#weights", "#evidence"):
            expect(page.locator(place)).to_contain_text(HOSTILE)
        expect(page.locator("#warnings")).to_contain_text("<img src=x")
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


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
    with opened(browser, rig) as page:
        score(page, "61", "south", '{"ham": 0.8, "spam": 0.2}', "wrong")
        expect(page.locator("#error")).to_have_text("the bearer token is missing or wrong")
        score(page, "61", "south", '{"ham": 0.8, "spam": 0.2}', "s3cret")
        expect(page.locator("#verdict b")).to_have_text("ham")
        for name in fields:
            expect(page.locator("#evidence")).to_contain_text(name)
        score(page, "old")
        expect(page.locator("#error")).to_contain_text("`user.age` must be a number")
        expect(page.locator("#answer")).to_be_hidden()


def test_many_fields_are_typed_as_json_even_before_any_class(browser):
    rig = Rig({"fields": {f"x{number}": "number" for number in range(MAX_FIELD_INPUTS + 1)}})
    with opened(browser, rig) as page:
        score(page, '{"x3": 1.5}')
        expect(page.locator("#verdict")).to_contain_text("no class yet")


def test_the_policy_allows_only_the_pages_own_script():
    with serving(Rig()) as port:
        policy = request(port, "/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
