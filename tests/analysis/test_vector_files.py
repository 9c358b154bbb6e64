"""Vectors as people save them: `init` proposes the type, and every spelling gives the same result."""

import csv
import json
import tomllib

import numpy as np
import pytest

from streamnb.errors import UsageError
from tests.analysis.support import command, json_of, write_rows

VECTORS = np.random.default_rng(0).normal(size=(60, 16)).round(6)
LABELS = np.where(VECTORS[:, 0] > 0, "up", "down").tolist()
SPELLINGS = {
    "json": lambda vector: json.dumps(vector.tolist()),
    "numpy": str,  # as pandas writes an array: no commas, and several lines
    "postgres": lambda vector: "{" + ",".join(map(str, vector)) + "}",
    "array": repr,
    "list of scalars": lambda vector: str(list(vector)),
    "commas": lambda vector: ",".join(map(str, vector)),
    "spaces": lambda vector: " ".join(map(str, vector)),
}


def rows_with(vectors):
    return [{"embedding": vector, "label": label} for vector, label in zip(vectors, LABELS, strict=True)]


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_cell_is_read_as_the_list_is(tmp_path, spell):
    lines, table = write_rows(tmp_path / "rows.jsonl", rows_with(VECTORS.tolist())), tmp_path / "rows.csv"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("embedding", "label"), *zip(map(spell, VECTORS), LABELS, strict=True)])
    for path in (lines, table):
        assert tomllib.loads(command("init", path))["fields"] == {"embedding": "vector"}
    assert json_of("evaluate", table)["log_loss"] == json_of("evaluate", lines)["log_loss"]


@pytest.mark.parametrize(
    "lists",
    [
        VECTORS[:, :2].tolist(),
        [[1, 5, number] for number in range(60)],
        [[0.5] * (3 + n % 5) for n in range(60)],
    ],
    ids=["places", "codes", "several lengths"],
)
def test_other_lists_of_numbers_are_not_proposed(tmp_path, lists):
    rows = [row | {"size": number % 7} for number, row in enumerate(rows_with(lists))]
    assert list(tomllib.loads(command("init", write_rows(tmp_path / "rows.jsonl", rows)))["fields"]) == [
        "size"
    ]


@pytest.mark.parametrize("cell", ["1,234,567.5", "0.5 1.5 2.5", " ".join(map(str, range(20)))])
def test_a_few_bare_numbers_or_whole_ones_are_not_proposed(tmp_path, cell):
    rows = rows_with(f"{number + 1}{cell}" for number in range(60))
    rows = [row | {"size": number % 7} for number, row in enumerate(rows)]
    fields = tomllib.loads(command("init", write_rows(tmp_path / "rows.jsonl", rows)))["fields"]
    assert "vector" not in fields.values()


@pytest.mark.parametrize("spell", [str, repr])
def test_an_array_that_numpy_shortened_is_named_and_not_taken_for_text(tmp_path, spell):
    path = write_rows(tmp_path / "rows.jsonl", rows_with(map(spell, np.tile(VECTORS, 96))))
    with pytest.raises(UsageError, match="shortened"):
        command("init", path)
    (config := tmp_path / "config.toml").write_text('[fields]\nembedding = "vector"')
    with pytest.raises(UsageError, match=r"shortened .* tolist"):
        command("evaluate", path, "--config", config)
