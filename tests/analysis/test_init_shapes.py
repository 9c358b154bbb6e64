"""What `init` proposes for messages in other shapes must read those messages."""

import base64
import json
import tomllib

import pytest

from streamnb.config import parse_config
from streamnb.engine.codec.decoding import Decoder
from streamnb.errors import UsageError
from tests.analysis.support import command, messages, without, write_rows

ROWS = messages(60)


def debezium(row, number=0):
    before = row | {"label": "unknown"} if number % 2 else None
    source = {"db": "shop", "lsn": number % 7, "snapshot": "false"}
    return {"before": before, "after": row, "source": source, "op": "cu"[number % 2], "ts_ms": 1735689610000}


def connect(row, number=0):
    return {"schema": {"type": "struct", "fields": [{"field": "id"}], "name": "m"}, "payload": row}


def cloud_event(row, number=0):
    return {
        "specversion": "1.0",
        "id": f"ce-{number}",
        "source": f"/app{number % 2}",
        "type": "m",
        "data": row,
    }


SHAPES = {
    "after.": debezium,
    "payload.": connect,
    "payload.after.": lambda row, number: connect(debezium(row, number)),
    "data.": cloud_event,
    "data_base64.": lambda row, number: {
        "specversion": "1.0",
        "source": f"/app{number % 2}",
        "data_base64": base64.b64encode(json.dumps(row).encode()).decode(),
    },
    "Records.0.": lambda row, number: {"Records": [row]},
    "body.": lambda row, number: {"body": json.dumps(row)},
    "": lambda row, number: row | {"__deleted": "false", "__op": "cu"[number % 2]},
}


def proposed(tmp_path, rows, *flags, name="a.jsonl"):
    text = command("init", write_rows(tmp_path / name, rows), *flags)
    return text, parse_config(tomllib.loads(text))


def decode(config, rows):
    decoded = Decoder(config, 2**20).decode([json.dumps(row).encode() for row in rows])
    assert decoded.errors == {}
    return decoded


@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize("prefix", SHAPES)
def test_nothing_of_an_envelope_is_a_field(tmp_path, prefix, count):
    rows = [SHAPES[prefix](row, number) for number, row in enumerate(ROWS[:count])]
    text, config = proposed(tmp_path, rows)
    assert list(config.fields) == [f"{prefix}text"]
    assert "WARNING" not in text
    decoded = decode(config, rows)
    assert list(zip(decoded.ids, decoded.labels, strict=True)) == [
        (r["id"], r["label"]) for r in ROWS[:count]
    ]


def test_changes_of_one_row_share_its_id(tmp_path):
    rows = [debezium({"message_id": n // 3, "text": row["text"]}, n) for n, row in enumerate(ROWS)]
    assert proposed(tmp_path, rows)[1].input.id == "after.message_id"


def test_a_cloud_event_lends_its_id(tmp_path):
    rows = [cloud_event(row, number) for number, row in enumerate(without(ROWS, "id"))]
    assert proposed(tmp_path, rows)[1].input.id == "id"


@pytest.mark.parametrize("spell", [str, lambda text: base64.b64encode(text.encode()).decode()])
def test_json_in_the_cells_of_a_table(tmp_path, spell):
    cells = (spell(json.dumps({"text": row["text"]})).replace('"', '""') for row in ROWS)
    lines = ["label,doc", *(f'{row["label"]},"{cell}"' for row, cell in zip(ROWS, cells, strict=True))]
    result = json.loads(command("evaluate", write_rows(tmp_path / "a.csv", lines), "--json"))
    assert (result["examples"], result["rejected"]) == (60, {})
    assert "doc.text (text)" in result["notes"][0]


@pytest.mark.parametrize("wrap", [lambda top: [top], lambda top: [[top]], lambda top: top])
@pytest.mark.parametrize(("name", "needs_aliases"), [("spam", False), ("LABEL_1", True)])
def test_the_scores_of_a_hugging_face_pipeline(tmp_path, wrap, name, needs_aliases):
    rows = [row | {"model": wrap({"label": name, "score": 0.9})} for row in ROWS]
    text, config = proposed(tmp_path, rows)
    assert decode(config, rows).columns["model"][0] == {name.lower(): 0.9}
    assert ("aliases" in text) == needs_aliases


@pytest.mark.parametrize(
    "time",
    [
        1735689610,
        1735689610000,
        "1735689610000000",
        "Wed, 1 Jan 2025 01:00:10 +0100 (CET)",
        "2025-01-01 00:00:10 UTC",
    ],
)
def test_the_suggested_time_is_read_once_it_is_switched_on(tmp_path, time):
    rows = [row | {"day": "1/2/2025 9:15 PM", "ts_ns": 1735689610 * 10**9, "ts_ms": time} for row in ROWS]
    text, _ = proposed(tmp_path, rows)
    config = parse_config(tomllib.loads(text.replace("# time =", "time =")))
    assert (list(config.fields), set(decode(config, rows).times)) == (["text"], {1735689610})


@pytest.mark.parametrize(
    "odd",
    [
        lambda n: {"price": f"${n * 37 % 50}.50"},  # a number only in a table's cell
        lambda n: {"id": n + 0.5},
        lambda n: {"id": {"shard": n % 3, "serial": [n]}},
        lambda n: {"label": ["spam", "scam"]},
        lambda n: {"label": n / 7},
        lambda n: {"user": {"age": n % 9} if n % 3 else "anonymous"},
    ],
)
def test_no_line_rejects_the_rows(tmp_path, odd):
    rows = [row | odd(number) for number, row in enumerate(ROWS)]
    assert all(decode(proposed(tmp_path, rows)[1], rows).has_fields)


def test_a_cell_that_would_stop_the_run_is_announced(tmp_path):
    lines = ["label;price", *(f"{'ab'[n % 2]};{n % 7 + 1},250" for n in range(40))]
    assert "--decimal comma" in proposed(tmp_path, lines, name="a.csv")[0]
    assert "WARNING" not in proposed(tmp_path, lines, "--decimal", "comma", name="a.csv")[0]


@pytest.mark.parametrize(
    ("feedback", "keys"),
    [
        (
            lambda n, m: cloud_event({"message_id": m, "verdict": "junk"}, n),
            ("data.message_id", "data.verdict"),
        ),
        (
            lambda n, m: debezium({"id": n, "message_id": m, "is_spam": n % 2 == 0}),
            ("after.message_id", "after.is_spam"),
        ),
        (lambda n, m: {"user_id": n, "ref": m, "answer": "ab"[n % 2]}, ("ref", "answer")),
    ],
)
def test_feedback_is_joined_by_the_key_that_holds_the_events_ids(tmp_path, feedback, keys):
    events = [row | {"id": 1000 + n, "channel": "ab"[n % 2]} for n, row in enumerate(without(ROWS, "label"))]
    labels = write_rows(tmp_path / "labels.jsonl", [feedback(n, 1000 + n * 7 % 60) for n in range(30)])
    text, config = proposed(tmp_path, events, "--labels", labels)
    assert (config.labels.id, config.labels.label) == keys
    assert (config.input.id, list(config.fields)) == ("id", ["text", "channel"])
    assert "WARNING" not in text


def test_feedback_that_meets_no_event_is_announced(tmp_path):
    labels = write_rows(tmp_path / "labels.csv", ["id,label", "x1,spam", "x2,ham"])
    assert "WARNING: No sampled label's 'id'" in proposed(tmp_path, ROWS, "--labels", labels)[0]


@pytest.mark.parametrize("name", ["init", "evaluate", "audit"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n{'text': 'a'}\n", "line 2: the message is not valid JSON.*reads JSON Lines"),
        ('[{"text": a}]', "row 1: the message is not valid JSON"),
        ('\0\0\0\0\1{"text": "a"}', r"line 1: .*\[registry\]"),
    ],
)
def test_a_file_with_no_readable_row_gives_the_first_reason(tmp_path, name, content, cause):
    with pytest.raises(UsageError, match=cause):
        command(name, write_rows(tmp_path / "a.json", [content]))
