import gzip
import json
import mailbox
from contextlib import closing

import pytest

from streamnb.cli import main
from streamnb.config import parse_config
from streamnb.engine.records import Unreadable
from streamnb.errors import UsageError
from streamnb.mail.reading import read_mail
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import FileOptions, open_file_source
from streamnb.transport.files.mail.mbox import split_messages
from tests.mail.made_up import mail, mbox, write_archive

MAILS = [mail("ham", 1) + b"From here on\n", mail("ham", 2) + b"caf\xe9\n", mail("ham", 3)]


def records(path, **tables):
    config = parse_config({"fields": {"raw": "email"}, **tables})
    with closing(open_file_source(FileAddress(str(path)), config, FileOptions())) as source:
        return [value for batch in iter(lambda: source.read(1.0), None) for value in batch.values]


def labels(path):
    return [json.loads(record).get("label") for record in records(path)]


@pytest.mark.parametrize(
    "saved",
    [bytes, gzip.compress, lambda data: b"\xef\xbb\xbf\n" + data, lambda data: data.replace(b"\n", b"\r")],
)
def test_an_mbox_gives_each_mail_as_it_was_sent(tmp_path, saved):
    (tmp_path / "Inbox").write_bytes(saved(mbox(MAILS)))
    found = records(tmp_path / "Inbox")
    assert [record.original for record in found] == MAILS
    assert json.loads(found[0]) == {"id": f"{tmp_path}/Inbox#1", "raw": MAILS[0].decode()}
    assert sorted(record.original for record in records(tmp_path)) == MAILS
    assert labels(tmp_path) == ["Inbox"] * 3


@pytest.mark.parametrize(
    "envelope",
    [b"From \r\n", b"From - \n", b"From a@b.example Fri Apr 11 15:36:11 2025\n>From - Sat Apr 12\n"],
)
def test_the_envelopes_that_thunderbird_and_its_exports_write(tmp_path, envelope):
    (tmp_path / "Inbox").write_bytes(b"".join(envelope + mail("ham", number) + b"\n" for number in range(3)))
    (tmp_path / "Junk").write_bytes(envelope + mail("spam"))
    (tmp_path / "Sent").write_bytes(envelope + mail("ham"))
    (tmp_path / "Sent.msf").write_text('// <!-- <mdb:mork:z v="1.4"/> -->')
    assert sorted(labels(tmp_path)) == ["Inbox", "Inbox", "Inbox", "Junk", "Sent"]
    found = [read_mail(record.original) for record in records(tmp_path / "Inbox")]
    assert found == [read_mail(mail("ham", number)) for number in range(3)]


def test_a_spam_that_thunderbird_moved_to_junk_is_not_also_in_the_inbox(tmp_path, caplog):
    read, moved = b"X-Mozilla-Status: 0001\n", b"X-UIDL: 7\nX-Mozilla-Status: 0009\n"
    (tmp_path / "Inbox").write_bytes(mbox([moved + mail("spam"), read + mail("ham", headers=moved.decode())]))
    (tmp_path / "Junk").write_bytes(mbox([read + mail("spam")]))
    found = {event["id"]: event["label"] for event in map(json.loads, records(tmp_path))}
    assert found == {f"{tmp_path}/Inbox#2": "Inbox", f"{tmp_path}/Junk#1": "Junk"}
    assert "marks as deleted: 1" in caplog.text


@pytest.mark.parametrize("size", [1, 7, 500])
def test_blocks_do_not_matter_and_a_long_mail_is_not_held(size):
    data = mbox([MAILS[0], MAILS[1] + b"long\n" * 1000, MAILS[2]]).replace(b">From", b"From")
    blocks = [data[start : start + size] for start in range(0, len(data), size)]
    first, long, last = filter(None, split_messages(blocks, True, 1000))
    assert (first.content, last.content) == (data[: long.start], data[last.start :])
    assert (long.size_bytes, len(long.content)) == (last.start - long.start, 1000)


def test_a_maildir_has_no_labels_and_flags_do_not_change_an_id(tmp_path):
    box = mailbox.Maildir(tmp_path / "spam")
    key = box.add(MAILS[0])
    (tmp_path / "spam" / "tmp" / "unfinished").write_bytes(MAILS[1])
    before = records(tmp_path / "spam")
    (tmp_path / "spam" / "new" / key).rename(tmp_path / "spam" / "cur" / f"{key}:2,S")
    assert records(tmp_path / "spam") == before
    assert (labels(tmp_path / "spam"), labels(tmp_path)) == ([None], ["spam"])


@pytest.mark.parametrize(
    "places",
    [
        {"cur/1:2,S": "Inbox", "new/2": "Inbox", ".Junk/cur/3": "Junk", ".git/4": ""},
        {"cur/1": "Inbox", "Junk/cur/3": "Junk"},
        {"Maildir/cur/1": "Inbox", "Maildir/.Junk/cur/2": "Junk"},
        {"ann/Maildir/new/1": "Inbox", "ann/Maildir/.Spam/cur/2": "Spam", "ann/Maildir/.Sent/cur/3": "Sent"},
        {"ham/cur/1": "ham", "ham/.Junk/cur/2": "", "spam/cur/3": "spam"},
        {"new/1": None},
        {"new/1": "new", "old/2": "old"},
        {"spam/2030/1": "spam", "ham/2030/2": "ham", "ham/ann/spam filters/3": "ham"},
        {"ann/spam/1": "spam", "ann/ham/2": "ham", "bob/spam/new/3": "spam", "bob/ham/4": "ham"},
    ],
)
def test_the_label_that_a_place_gives(tmp_path, places):
    for place in places:
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).write_text(f"Subject: {place}\nonly a subject and a body")
    found = {
        event["raw"][9:].split("\n")[0]: event.get("label") for event in map(json.loads, records(tmp_path))
    }
    assert found == {place: label for place, label in places.items() if label != ""}


def test_an_archived_spam_is_taken_out_of_the_report_that_spamassassin_put_round_it(tmp_path):
    (tmp_path / "spam").mkdir()
    (tmp_path / "spam" / "1.eml").write_bytes(
        b"X-Spam-Flag: YES\nContent-Type: multipart/mixed; boundary=a\n\n--a\n\nThis is spam\n--a\n"
        b"Content-Type: message/rfc822; x-spam-type=original\nContent-Disposition: inline\n\n"
        + MAILS[1]
        + b"\n--a--\n"
    )
    assert records(tmp_path)[0].original == MAILS[1]
    assert b"This is spam" in records(tmp_path / "spam" / "1.eml")[0].original


def test_an_archive_is_labelled_and_mixed_the_same_way_each_time(tmp_path, caplog):
    write_archive(tmp_path)
    (tmp_path / "README.txt").write_text("Note: these are mails\n")
    found = labels(tmp_path)
    assert sorted(found) == ["ham"] * 30 + ["spam"] * 30 and found == labels(tmp_path)
    assert 8 < found[:30].count("spam") < 22
    assert "README.txt" in caplog.text


def test_a_mail_over_the_limit_is_refused_alone(tmp_path):
    (tmp_path / "a.mbox").write_bytes(mbox([MAILS[0] + b"a" * 2000 + b"\n", MAILS[2]]))
    large, small = records(tmp_path / "a.mbox", limits={"message_bytes": 1000})
    assert isinstance(large, Unreadable) and "limits.message_bytes" in large.detail
    assert small.original == MAILS[2]


def test_a_config_that_would_not_read_the_mail_is_refused(tmp_path):
    with pytest.raises(UsageError, match='raw = "email"'):
        records(write_archive(tmp_path, 1), fields={"text": "text"})


def test_the_commands_need_no_config(tmp_path, capfd):
    archive = str(write_archive(tmp_path / "corpus"))
    for path in (archive, f"{archive}/spam/1.eml", f"{archive}/ham.mbox"):
        assert main(["init", path]) == 0
        assert 'raw = "email"' in capfd.readouterr().out
    assert main(["evaluate", f"{archive}/ham.mbox"]) != 0
    assert "an mbox for each class" in capfd.readouterr().err
    assert main(["evaluate", archive, "--report", str(tmp_path / "report.html")]) == 0
    assert "60 examples of 2 classes" in capfd.readouterr().out
    assert "a link to prizes.example" in (tmp_path / "report.html").read_text()
    assert main(["audit", archive]) == 0
    assert "raw.body" in capfd.readouterr().out
    state = ["--state", str(tmp_path / "state"), "--output", str(tmp_path / "out.jsonl")]
    assert main(["run", "--input", archive, *state]) == 0
    (tmp_path / "new.eml").write_bytes(mail("spam", 99))
    assert main(["run", "--input", str(tmp_path / "new.eml"), *state]) == 0
    assert json.loads((tmp_path / "out.jsonl").read_text())["prediction"] == "spam"
