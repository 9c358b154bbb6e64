import base64
import json

import pytest
import zstandard

from streamnb.analysis.init.config_text import config_text
from streamnb.analysis.init.proposal import propose
from streamnb.analysis.init.sample import sample_records
from streamnb.config import parse_config
from streamnb.engine.records import Batch, Origin
from streamnb.errors import UsageError
from tests.engine.harness import Harness, label
from tests.mail.made_up import mail, with_attachment

RAW = {"fields": {"raw": "email"}}
LATIN = mail("ham", headers="Content-Type: text/plain; charset=latin1\n") + b"caf\xe9"


def on_topic(*values):
    rows = range(len(values))
    keys = [f"m{row}".encode() for row in rows]
    return Batch(values, [Origin("mail", 0)] * len(values), rows, [0.0] * len(values), keys=keys)


def test_every_way_of_sending_a_mail_gives_the_same_parts():
    whole = Harness({"fields": {"$": "email"}}).engine.decode(on_topic(LATIN)).columns["$"]
    assert whole[0]["body"].endswith("café")
    for options, sent in (
        ({}, LATIN.decode("latin-1")),
        ({"base64": True}, base64.encodebytes(LATIN).decode()),
        ({"base64": True}, base64.urlsafe_b64encode(LATIN).decode().rstrip("=")),
    ):
        engine = Harness({"fields": {"raw": {"type": "email", **options}}}).engine
        assert engine.decode([json.dumps({"raw": sent}).encode()]).columns["raw"] == whole


def test_what_is_not_a_mail_in_the_configured_form_is_rejected():
    harness = Harness({"fields": {"raw": {"type": "email", "base64": True}}})
    harness.send({"raw": mail("ham").decode()}, {"raw": 1})
    assert harness.reasons == ["bad_value", "wrong_type"]
    harness = Harness({"fields": {"$": "email"}, "limits": {"message_bytes": 100}})
    harness.process(on_topic(LATIN))
    assert harness.reasons == ["too_large"]


@pytest.mark.parametrize("fields", [{"$": "text"}, {"raw": "email", "raw.body": "text"}])
def test_fields_that_cannot_work_are_refused(fields):
    with pytest.raises(UsageError, match="fields"):
        parse_config({"fields": fields})


def test_a_bare_mail_is_copied_and_joined_by_its_key_and_never_by_its_message_id():
    harness = Harness({"fields": {"$": "email"}, "input": {"id": "$key"}, "output": {"copy": ["$"]}})
    sent = mail("spam", headers="Message-ID: <chosen@prizes.example>\n")
    harness.process(on_topic(sent))
    harness.process(on_topic(b'{"label": "spam"}'))
    assert [(each["id"], each["event"]) for each in harness.predictions] == [("m0", {"$": sent.decode()})]
    assert harness.counts == {"spam": 1}


def test_an_attachment_is_neither_remembered_nor_journalled_and_a_withdrawal_is_exact():
    harness = Harness(RAW, track_changes=True)
    harness.send({"raw": mail("ham").decode(), "label": "ham"})
    before = harness.digest
    harness.send({"id": "a", "raw": with_attachment("secret " * 9999, filename="a.txt").decode()})
    harness.send(label("a", "spam"))
    journal = harness.engine.take_updates()
    journal = zstandard.decompress(journal[journal.index(zstandard.FRAME_HEADER) :])
    assert b"name:a.txt" in journal and b"secret" not in journal
    assert harness.engine.sizes().remembered_bytes < 3000
    harness.send(label("a", None))
    assert harness.digest == before


def test_nor_is_one_that_a_waiting_label_carries():
    harness = Harness(RAW)
    reported = with_attachment("secret " * 99, filename="a.txt").decode()
    harness.send(
        {"id": "a", "label": "spam", "reported": reported}, {"id": "b", "label": None, "raw": reported}
    )
    letters = harness.engine.finish().dead_letters
    assert json.loads(letters[0].original) == {"id": "a", "label": "spam", "reported": ""}
    assert "secret" not in str(letters)


def test_an_explanation_names_the_senders_domain_the_links_host_and_words():
    harness = Harness(RAW | {"output": {"explain": "tokens"}})
    for number in range(8):
        harness.send(*({"raw": mail(kind, number).decode(), "label": kind} for kind in ("ham", "spam")))
    harness.send({"raw": (mail("spam", 99) + b"claim your cash prize now at . / : " * 9).decode()})
    found = {(each["field"], each["token"]) for each in harness.predictions[-1]["tokens"]}
    assert {("raw.sender", "from-domain:prizes.example"), ("raw.links", "host:www.prizes.example")} < found
    assert {("raw.body", "cash"), ("raw.body", "prize")} < found and len(found) == 10


def test_init_finds_mail_on_a_topic_and_in_base64():
    mails = [mail("ham", number) for number in range(5)]
    text = config_text(propose(sample_records("mail", [on_topic(*mails)])))
    assert '"$" = "email"' in text and 'id = "$key"' in text
    text = config_text(propose([{"data": base64.b64encode(each).decode()} for each in mails]))
    assert 'data = { type = "email", base64 = true }' in text
