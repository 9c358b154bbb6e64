import json
from pathlib import Path

import pytest

from streamnb.errors import UsageError
from tests.analysis.support import command, json_of, messages, write_rows
from tests.engine.harness import Harness
from tests.support import run_cli

CLASSES = ['"><img src=x onerror=alert(1)>', "[/red]\x1b[2J{{7*7}}"]
FIELD = "</title><script>x()</script>"
LONG_FIELD = "the_whole_message_as_the_customer_typed_it"
WORD = "<b>\x1b]0;won</b>"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    rows = [
        {"label": row["label"], FIELD: row["text"].split() + [WORD] * (row["label"] == CLASSES[1])}
        for row in messages(300, CLASSES)
    ]
    rows.append({"label": CLASSES[0], FIELD: "a rejected row"})
    return write_rows(tmp_path_factory.mktemp("hostile") / "<i>.jsonl", rows)


@pytest.mark.parametrize(
    ("arguments", "pictures", "words"),
    [
        (["evaluate", "--compare"], 3, ["Confusion matrices", CLASSES[0], r"<b>\x1b]0;won</b>", "{{7*7}}"]),
        (["audit"], 3, ["J, inside", "Their ratio", "{{7*7}}"]),
    ],
)
def test_a_report_stands_alone_and_the_datas_words_stay_text(
    browser, hostile, tmp_path, arguments, pictures, words
):
    report = tmp_path / "report.html"
    command(*arguments, hostile, "--report", report)
    page, requests = browser.new_page(viewport={"width": 400, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    assert page.locator("script, img, link, h1 i, td b").count() == 0
    assert page.locator("svg").count() == pictures
    assert page.locator("h1").inner_text() == "<i>.jsonl"
    text = page.locator("body").inner_text()
    assert [word for word in [FIELD, *words] if word not in text] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize("name", ["init", "evaluate", "audit"])
def test_the_datas_words_cannot_steer_a_terminal(hostile, name):
    output = command(name, hostile)
    assert "\x1b" not in output
    assert ("[/red]" if name != "audit" else FIELD) in output


def test_a_terminal_without_unicode(hostile):
    done = run_cli("audit", hostile, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout.isascii()) == (0, True)


@pytest.mark.parametrize("name", ["evaluate", "audit"])
def test_a_report_never_overwrites_the_input(tmp_path, name):
    path = write_rows(tmp_path / "rows.jsonl", messages(100))
    before = path.read_bytes()
    (tmp_path / "link.html").symlink_to(path)
    for report in (path, tmp_path / "link.html"):
        with pytest.raises(UsageError, match="would overwrite"):
            command(name, path, "--report", report)
    with pytest.raises(UsageError, match="there is no folder"):
        command(name, path, "--report", tmp_path / "absent" / "report.html")
    assert path.read_bytes() == before


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Reports with long names, by their command and their number of classes."""
    folder, made = tmp_path_factory.mktemp("reports"), {}
    for name, count in [("evaluate", 2), ("evaluate", 4), ("evaluate", 13), ("audit", 2)]:
        rows = [
            {LONG_FIELD: row["text"], "label": row["label"]}
            for row in messages(
                400, [f"{letter}_department_of_the_firm" for letter in "abcdefghijklm"[:count]]
            )
        ]
        flags = ["--compare", "--false-positive-rate", "0.001"] * (name == "evaluate")
        made[name, count] = report = folder / f"{name}{count}.html"
        command(name, write_rows(report.with_suffix(".jsonl"), rows), *flags, "--report", report)
    return made


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_report_can_be_read_on_a_phone_and_on_a_desk(page, reports, scheme):
    page.emulate_media(color_scheme=scheme)
    for report in reports.values():
        page.goto(report.as_uri())
        for width in (390, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            found = page.evaluate(Path(__file__).with_name("legibility.js").read_text())
            assert (found["cutOff"], found["overlapping"]) == ([], []), (report.name, width)
            assert found["texts"] > 50 and found["leastPixels"] >= 12 and found["leastContrast"] >= 4.5
            assert found["isDark"] == (scheme == "dark")


def test_a_report_has_no_backticks_and_explains_its_terms(page, reports):
    for (name, _), report in reports.items():
        page.goto(report.as_uri())
        assert "`" not in page.inner_text("body")
        assert "streamnb init" in page.locator("code").all_inner_texts()
        terms = set(page.locator("dt").all_inner_texts())
        assert terms >= {"Log-loss", "Fusion", "Sensor", "multinomial", "pairs"}
        assert (terms >= {"Brier", "F1", "ROC AUC", "Recall", "Interval"}) == (name == "evaluate")
        assert "forest" not in terms


def test_the_report_has_the_config_line_and_every_class_s_rates(page, reports):
    report = reports["evaluate", 13]
    result = json_of("evaluate", report.with_suffix(".jsonl"), "--false-positive-rate", "0.001")
    page.goto(report.as_uri())
    assert page.inner_text(".setting") == result["false_positive_rate"]["config_line"]
    rows = [json.loads(line) for line in report.with_suffix(".jsonl").read_text().splitlines()]
    harness = Harness({"fields": {LONG_FIELD: "text"}})
    harness.send(*rows)
    scored = [
        (row["label"], said)
        for row, said in zip(rows, harness.predictions, strict=True)
        if said["status"] != "warming_up"
    ]
    for name, each in result["false_positive_rate"]["classes"].items():
        cells = page.locator("details", has_text=name).locator("td").all_text_contents()
        wrong = [said["probability"] for label, said in scored if said["prediction"] == name != label]
        wanted = [sum(probability >= float(least) for probability in wrong) for least in cells[::5]]
        assert len(wanted) == 10 and list(map(int, cells[1::5])) == wanted
        shown = [float(cell.removesuffix("%")) / 100 * each["negatives"] for cell in cells[2::5]]
        assert shown == pytest.approx(wanted, rel=0.05)


def test_a_mail_s_telling_tokens_are_worded_and_keep_their_hosts(page, tmp_path):
    rows = [
        {"raw": f"From: a@{host}\nSubject: hello\n\nhello", "label": label}
        for label, host in [("ham", "firm.example"), ("spam", "newsletter.prizes.example")] * 20
    ]
    (tmp_path / "config.toml").write_text('[fields]\nraw = "email"')
    flags = ["--config", tmp_path / "config.toml", "--report", tmp_path / "report.html"]
    command("evaluate", write_rows(tmp_path / "rows.jsonl", rows), *flags)
    page.goto((tmp_path / "report.html").as_uri())
    assert "the sender's domain newsletter.prizes.example" in page.locator(".words td").all_inner_texts()
