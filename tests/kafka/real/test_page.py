"""The page of a daemon that Kafka feeds. Other producers' open transactions hold it up."""

import re

from playwright.sync_api import expect

from tests.browser import browser, find, opened, row_of  # noqa: F401
from tests.kafka.clients import on_a_real_client
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.rig import event, keyed, label
from tests.monitor.support import request
from tests.support import free_port, wait_for


def start(rig, folder, port):
    flags = ["--config", write_config(folder, rig.tables), "--http", f"127.0.0.1:{port}"]
    return Daemon(rig, folder / "log", *flags)


@on_a_real_client
def test_it_says_when_the_daemon_is_restoring_behind_stalled_or_gone(browser, make_rig, tmp_path):  # noqa: F811
    rig = make_rig(label_partitions=1, model={"classes": ["ham", "spam"]}, http={"review": True})
    rig.produce(map(event, range(5)))
    port, offsets = free_port(), rig.cluster.open_offsets_transaction(rig.group, rig.input, 0)
    with start(rig, tmp_path, port) as daemon:
        daemon.await_log("assigned")
        with opened(browser, port) as page:
            state, trouble, activity = map(page.locator, ("#state", "#trouble", "#activity"))
            expect(state).to_have_text("loading state")
            expect(trouble).to_contain_text("restoring its state")
            expect(page.locator("#list-empty")).to_contain_text("once the daemon has loaded its state")
            offsets.abort_transaction()
            expect(state).to_have_text("ready")
            expect(trouble).to_be_hidden()
            row_of(page, "e3").locator(".opener").click()
            place = row_of(page, "e3").bounding_box()

            held = [rig.cluster.open_transaction(rig.labels, label(0, "ham"))]
            held += [rig.cluster.open_transaction(rig.input, *map(event, range(5, 205)))]
            expect(page.locator("#lag")).to_have_text("201 records behind")
            expect(state).to_have_text(re.compile("behind|stalled"))  # the first lasts only until the second
            page.keyboard.press("2")
            expect(state).to_have_text("stalled")
            expect(trouble).to_contain_text("another producer's open transaction")
            expect(activity).to_have_text("e3: labelled spam. Accepted, not yet learned.")
            expect(row_of(page, "e3")).to_contain_text("not yet learned")
            assert request(port, "/v1/events/e3").json["label"] is None

            for producer in held:
                producer.commit_transaction()
            expect(activity).to_have_text("e3: labelled spam. Learned.")
            expect(state).to_have_text("ready")
            expect(page.locator("#show-new")).to_have_text("Show 50+ new")
            assert row_of(page, "e3").bounding_box() == place

            assert daemon.stop() == 0
            expect(state).to_have_text("not answering")
            page.keyboard.press("u")
            expect(activity).to_contain_text("e3: not undone, because the daemon is not answering")


@on_a_real_client
def test_it_says_when_another_replica_holds_an_event_and_when_labels_have_no_topic(
    browser,  # noqa: F811
    make_rig,
    tmp_path,
):
    rig, port = make_rig(partitions=2, http={"review": True}), free_port()
    rig.start(instance="a").ready().run_in_background()
    with start(rig, tmp_path, port) as daemon:
        daemon.await_log("restored")
        rig.produce(keyed(map(event, range(20))))
        wait_for(lambda: request(port, "/v1/events").status == 200, "the daemon")
        elsewhere = next(f"e{n}" for n in range(20) if request(port, f"/v1/events/e{n}").status == 421)
        with opened(browser, port) as page:
            expect(page.locator("#list-note")).to_contain_text("events of this replica; others hold the rest")
            expect(page.locator("#activity")).to_contain_text("no labels topic")
            page.locator("#events .opener").first.click()
            expect(page.locator("#content")).to_be_visible()
            expect(page.get_by_role("button", name="Label")).to_have_count(0)
            find(page, elsewhere)
            expect(page.locator("#detail-note")).to_contain_text("belongs to another replica")
