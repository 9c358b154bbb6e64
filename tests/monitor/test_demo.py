import os
import pty
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect

from streamnb.cli.demo import _config_for
from streamnb.demo.datasets import DATASETS, bundled_messages
from streamnb.errors import StreamnbError
from streamnb.monitor.http.server import HttpServer
from streamnb.monitor.observer import Monitor
from tests.browser import opened, row_of
from tests.monitor.support import Scrape, request
from tests.support import STREAMNB, run_cli

ANY_PORT = ("--http", "127.0.0.1:0")


@contextmanager
def started(*flags, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    with subprocess.Popen([*STREAMNB, "demo", *ANY_PORT, *flags], **options) as demo:
        try:
            yield demo
        finally:
            demo.kill()


def read_until(demo, pattern):
    return next(match for line in demo.stdout if (match := re.search(pattern, line)))


def beats_the_majority(output):
    accuracy, majority = re.findall(r"accuracy ([\d.]+)% \(majority ([\d.]+)%", output)[-1]
    return float(accuracy) > float(majority) + 10


def test_it_ends_by_itself_in_plain_lines_though_its_port_is_taken():
    with socket.socket() as squatter:
        with suppress(OSError):  # it may be taken already
            squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            squatter.bind(("127.0.0.1", 9464))
            squatter.listen()
        demo = run_cli("demo", env={"PYTHONIOENCODING": "ascii"})
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "Model-written and model-labelled" in demo.stdout
    assert re.search(r"Status page: http://127\.0\.0\.1:(?!9464/)\d+/", demo.stdout)
    assert f"scored {len(bundled_messages())} of {len(bundled_messages())}" in demo.stdout
    assert len(re.findall(r"^(right|wrong): ", demo.stdout, re.MULTILINE)) == 6
    assert beats_the_majority(demo.stdout)
    assert "\x1b" not in demo.stdout
    assert re.search(r"It is scored ham \S+, and a moderator labels it spam", demo.stdout)
    assert re.search(r"It is scored spam \S+ Without that label: ham", demo.stdout)
    assert not re.search(r"(ham|spam) +100\.0%", demo.stdout)


def test_on_its_page_a_correction_changes_the_next_answer(browser):
    with started("--stay") as demo:
        first, second = read_until(demo, r"label (\S+) as spam, and then open (\S+)").groups()
        port = int(read_until(demo, r"Try your own at http://127\.0\.0\.1:(\d+)/")[1])
        with opened(browser, port) as page:
            row_of(page, second).locator(".opener").click()
            expect(page.locator("#today .chip")).to_have_text("ham")
            row_of(page, first).get_by_role("button", name="Label as spam").click()
            expect(page.locator("#today .chip")).to_have_text("spam")
            expect(page.locator("#published .chip")).to_have_text("ham")
            expect(page.locator("#throughput")).to_have_text("idle")


@pytest.mark.parametrize(
    ("host", "token", "is_on"),
    [("localhost", None, True), ("0.0.0.0", None, False), ("*", None, False), ("0.0.0.0", "t", True)],
)
def test_review_is_on_unless_strangers_could_use_it(monkeypatch, host, token, is_on):
    if token:
        monkeypatch.setenv("STREAMNB_HTTP_TOKEN", token)
    monkeypatch.setenv("STREAMNB_HTTP", f"{host}:9464")  # as the image does
    config = _config_for(DATASETS["bundled"](), host)
    assert config.http.review == is_on
    HttpServer(Monitor(config), config, host, 9464)  # which would refuse an unguarded review


def test_phishing_offers_its_categories_and_stays_up_until_it_is_stopped(browser):
    with started("--dataset", "phishing", "--stay") as demo:
        read_until(demo, "Abdelhamid")
        assert beats_the_majority(read_until(demo, "scored 1,250 of.*")[0])
        port = int(read_until(demo, r"Try your own at http://127\.0\.0\.1:(\d+)/")[1])
        assert Scrape(request(port, "/metrics").text)("predictions_total") == 1250
        assert request(port, "/v1/predict", {"https": 1}).json["learned"] == 1250
        with opened(browser, port) as page:
            page.get_by_role("button", name="Fill in an example").click()
            expect(page.locator("#verdict .chip")).to_be_visible()
            box = page.get_by_label("https")
            assert box.evaluate("(box) => [...box.list.options].map(({value}) => value)") == ["0", "0.5", "1"]
            box.fill("yes")
            box.press("Enter")
            expected = "https: the model has not learned the value “yes”. Recent events have 0, 0.5, 1."
            expect(page.locator("#unknown")).to_have_text(expected)
        demo.send_signal(signal.SIGTERM)
        assert (demo.wait(60), demo.stderr.read()) == (0, "")


def test_on_a_terminal_it_is_paced_and_ctrl_c_ends_it_cleanly():
    screen, terminal = pty.openpty()
    with (
        started(stdout=terminal, env=os.environ | {"TERM": "xterm"}) as demo,
        os.fdopen(screen, "rb", 0) as reader,
    ):
        os.close(terminal)
        shown = b""
        while b"right" not in shown:
            shown += reader.read(4096)
        demo.send_signal(signal.SIGINT)
        with suppress(OSError):  # how Linux reports that the other side has closed
            while chunk := reader.read(4096):
                shown += chunk
        assert (demo.wait(60), demo.stderr.read()) == (0, "")
    assert b"paced" in shown
    assert b"\x1b[?25h" in shown  # the cursor is back


def test_the_bundled_messages_are_distinct_and_name_only_example_domains():
    texts = [message["text"] for message in bundled_messages()]
    assert len(set(texts)) == len(texts) > 250
    domains = re.findall(r"\w+\.(?:com|net|org|io|co)\b", " ".join(texts))
    assert set(domains) == {"example.com", "example.net", "example.org"}


@pytest.fixture
def offline(monkeypatch, tmp_path):
    def refuse(url):
        raise urllib.error.URLError("no route")

    monkeypatch.setenv("RIVER_DATA", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlopen", refuse)
    return tmp_path


def test_sms_spam_says_so_when_offline(offline):
    with pytest.raises(StreamnbError, match=r"cannot get the SMS Spam Collection .*no route.* offline"):
        DATASETS["sms-spam"]()


def test_sms_spam_comes_from_rivers_folder(offline):
    from river.datasets import SMSSpam

    (offline / "SMSSpam").mkdir()
    SMSSpam().path.write_bytes(b"spam\twin cash\nham\thello".ljust(SMSSpam().size))
    dataset = DATASETS["sms-spam"]()
    assert [event["label"] for event in dataset.events] == ["spam", "ham"]
    assert dataset.events[0]["text"] == "win cash"
    assert "Almeida" in dataset.credit


@pytest.mark.parametrize("rate", ["-1", "nan", "fast"])
def test_a_bad_rate_is_refused(rate):
    demo = run_cli("demo", f"--rate={rate}")
    assert demo.returncode == 2
    assert "not a number of events a second" in demo.stderr
