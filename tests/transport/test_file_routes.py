"""Routes, and feedback in its own shape, in a run on files."""

import csv
import json
from contextlib import closing

import pytest

from streamnb.config import parse_config
from streamnb.config.settings import ROUTED_STATUSES
from streamnb.engine import Engine
from streamnb.errors import UsageError
from streamnb.model.steps import STATUSES
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import FileOptions, open_file_source
from streamnb.transport.files.table_sink import TableSink
from streamnb.transport.kafka.runtime import SYSTEM
from streamnb.transport.protocol import Messages
from streamnb.transport.routing import route_addresses
from tests.kafka.rig import event, labelled
from tests.transport.routes import File, Route


@pytest.fixture
def files(tmp_path):
    return Route(
        File(tmp_path / "in.jsonl"), lambda name: File(tmp_path / f"{name}.jsonl"), tmp_path, {}, SYSTEM
    )


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_two_routes_to_one_file_write_a_prediction_once_and_are_counted(files, tmp_path):
    both, unused = File(tmp_path / "both.jsonl"), tmp_path / "unused.jsonl"
    unused.write_text("of an earlier run")
    routes = {"class": {"spam": both.address, "news": str(unused)}, "status": {"ok": both.address}}
    metrics = files.run(labelled(range(60)), tables={"output": {"routes": routes}}).metrics
    ok = [each for each in files.output.take() if each["status"] == "ok"]
    spam = sum(each["prediction"] == "spam" for each in ok)
    assert (both.take(), unused.read_text()) == (ok, "") and 0 < spam < len(ok)
    counts = [metrics("routed_total", route=name) for name in ("class.spam", "class.news", "status.ok")]
    assert counts == [spam, 0, len(ok)]


def test_text_in_a_table_stays_text(files, tmp_path):
    texts = ["=cmd|' /C calc'!A0", " +1", "-1", "@SUM(A1)", "\tx", 'a,"=1"\nb', "plain"]
    output = {"copy": ["text", "user.n"], "routes": {"status": {"warming_up": str(tmp_path / "review.CSV")}}}
    files.run([{"id": text, "text": text, "user": {"n": -2}} for text in texts], tables={"output": output})
    rows, safe = read_table(tmp_path / "review.CSV"), [f"'{text}" for text in texts[:5]] + texts[5:]
    assert [row["event.text"] for row in rows] == [row["id"] for row in rows] == safe
    assert {(row["event.user.n"], row["prediction"], row["status"]) for row in rows} == {
        ("-2", "", "warming_up")
    }


def test_a_table_is_appended_to_after_its_last_whole_row(tmp_path):
    path = tmp_path / "review.csv"

    def append(text, copied=("text",)):
        with closing(TableSink(FileAddress(str(path)), True, copied)) as sink:
            sink.write(Messages([json.dumps({"id": 1, "event": {"text": text}}).encode()]))

    append("first"), append("torn\r\nby a crash")
    path.write_bytes(path.read_bytes()[:-5])
    append("again")
    assert [row["event.text"] for row in read_table(path)] == ["first", "again"]
    with pytest.raises(UsageError, match="other columns"):
        append("more", copied=["*"])


@pytest.mark.parametrize("name", ["in.jsonl", "out.jsonl", "./dead.jsonl"])
def test_a_route_needs_a_file_of_its_own(files, tmp_path, name):
    with pytest.raises(UsageError, match=r"`output.routes.class.spam` are the same place"):
        files.run([event(0)], tables={"output": {"routes": {"class": {"spam": f"{tmp_path}/{name}"}}}})


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        ({"class": {"spma": "a"}}, "not one of the classes"),
        ({"class": {"junk": "a"}}, "its class is 'spam'"),
        ({"class": {"spam": "a", "SPAM": "b"}}, "twice"),
        ({"status": {"usure": "a"}}, "not one of .*unsure"),
        ({"classes": {"spam": "a"}}, "class.NAME or status.NAME"),
        ({"spam": "a"}, "output.routes"),
    ],
)
def test_a_route_that_nothing_could_take_is_refused(routes, cause):
    tables = {"model": {"classes": ["ham", "spam"]}, "labels": {"aliases": {"junk": "spam"}}}
    with pytest.raises(UsageError, match=cause):
        parse_config(tables | {"output": {"routes": routes}})


def test_every_status_can_be_routed():
    assert sorted(ROUTED_STATUSES) == sorted(STATUSES)


@pytest.mark.parametrize(
    ("name", "under", "content"),
    [
        ("labels.csv", "", "id,Message,Verdict\n1,e0,JUNK\n2,e1,0\n"),
        ("deletes.csv", "", "message,verdict,__deleted\ne0,junk,false\ne1,0,\ne2,0,\ne2,0,true\n"),
        (
            "labels.jsonl",
            "after.",
            '{"op": "c", "after": {"message": "e0", "verdict": "junk"}}\n'
            '{"op": "c", "after": {"message": "e1", "verdict": 0}}\n'
            '{"op": "c", "after": {"message": "e2", "verdict": 0}}\n'
            '{"op": "d", "after": null, "before": {"message": "e2"}}\n',
        ),
    ],
)
def test_a_labels_file_has_its_own_shape(files, tmp_path, name, under, content):
    files.labels = File(tmp_path / name)
    (tmp_path / name).write_text(content)
    labels = {"id": f"{under}message", "label": f"{under}verdict", "aliases": {"junk": "spam", "0": "ham"}}
    model = files.run([event(number) for number in range(3)], tables={"labels": labels}).model
    assert (model.class_counts(), files.dead.take()) == ({"spam": 1, "ham": 1}, [])


@pytest.mark.parametrize(
    ("copy", "copied"),
    [
        (["sender", "user.n"], {"sender": "Ann", "user": {"n": 1}}),
        (["*"], {"text": "hello", "Sender": "Ann", "user": '{"n": 1}'}),
    ],
)
def test_a_tables_columns_are_copied_though_they_are_no_fields(tmp_path, copy, copied):
    (tmp_path / "in.csv").write_text('Text,Sender,user\nhello,Ann,"{""n"": 1}"\n')
    config = parse_config({"output": {"copy": copy}})
    with closing(open_file_source(FileAddress(str(tmp_path / "in.csv")), config, FileOptions())) as source:
        (prediction,) = Engine(config).process(source.read(1.0)).predictions
    assert json.loads(prediction)["event"] == copied


@pytest.mark.parametrize(
    ("address", "cause"),
    [("quarantine", "for a topic"), ("mail.spam.v1", "for a topic"), ("a.csv.gz", "compressed")],
)
def test_a_route_that_would_not_go_where_it_seems_to_is_refused(address, cause):
    with pytest.raises(UsageError, match=cause):
        route_addresses(parse_config({"output": {"routes": {"class": {"spam": address}}}}))


def test_a_route_whose_key_is_misspelt_shows_how_to_write_one():
    with pytest.raises(UsageError, match=r"class\.NAME"):
        parse_config({"output": {"routes": {"class.spam": "a.jsonl"}}})
