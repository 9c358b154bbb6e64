"""Vectors as people save them: `init` proposes the type, and every spelling gives the same result."""

import csv
import json
import tomllib

import numpy as np
import pytest

from tests.analysis.support import command, json_of, write_rows

VECTORS = np.random.default_rng(0).normal(size=(60, 12)).round(6)
LABELS = np.where(VECTORS[:, 0] > 0, "up", "down").tolist()
SPELLINGS = {
    "json": lambda vector: json.dumps(vector.tolist()),
    "numpy": str,  # as pandas writes an array: no commas, and several lines
    "postgres": lambda vector: "{" + ",".join(map(str, vector)) + "}",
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
