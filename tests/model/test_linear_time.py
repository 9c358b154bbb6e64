"""The bounds that keep time linear in a message's size. `python -m benchmarks.linearity` measures it."""

import random
import sys
import unicodedata
from itertools import groupby, pairwise

import numpy as np
import pytest

from streamnb import unicode
from streamnb.class_names import class_key
from streamnb.fields.category import CategoryField
from streamnb.fields.spec import Preprocessing
from streamnb.model.features import bags, normalise
from streamnb.model.features.extractor import hash_tokens
from streamnb.model.features.former_html import former_strip_html
from streamnb.model.sensors import table
from streamnb.transport.files.names import plain_name
from streamnb.transport.files.tables.numbers import read_number
from tests.engine.harness import Harness, event, label
from tests.support import ROOT

MARKS = "\u0301\u0316\u0345\u0344\u0f73\u0f71\uff9e\u05b0\u0e38\u0b3e\u034f"


@pytest.mark.parametrize(
    "read", [normalise.normalise, CategoryField().read, class_key, plain_name, read_number]
)
@pytest.mark.parametrize(
    "text",
    [
        "a" + "\u0301" * 500 + "\u0316" * 500,
        "a" + "\u0301\u200b\u0316\u034f" * 500,
        "\u0f73" * 500,
        "\u0301\uff9e" * 500,
        "ᾀ" * 500 + "\u0345\u0301" * 500,
    ],
    ids=range(5),
)
def test_the_library_is_never_given_a_long_run_of_marks_to_put_in_order(read, text, monkeypatch):
    real, given = unicodedata.normalize, []
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: given.append(text) or real(form, text))
    read(text)
    assert given
    for each in given:
        classes = [unicodedata.combining(part) for character in each for part in real("NFKD", character)]
        for run in (list(run) for is_mark, run in groupby(classes, bool) if is_mark):
            descents = sum(one > other for one, other in pairwise(run))
            assert len(run) <= unicode.MAX_UNSORTED_MARKS or descents <= 1  # a letter's own marks lead


def test_nothing_else_normalises_whole_texts():
    users = [
        path.name for path in (ROOT / "streamnb").rglob("*.py") if 'normalize("NFKC"' in path.read_text()
    ]
    assert users == ["unicode.py"]


def test_every_character_that_is_only_marks_is_sorted():
    for character in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.combining(unicodedata.normalize("NFKD", character)[0]):
            assert unicode._MANY_MARKS.fullmatch(character * 40), hex(ord(character))


def test_the_form_is_exactly_that_of_the_library_so_stored_counts_stay_true():
    chance = random.Random(1)
    for _ in range(300):
        runs = (
            chance.choice("aᾀé\u0b47ｶ ") + "".join(chance.choices(MARKS, k=size)) for size in (3, 50, 150)
        )
        text = "".join(runs)
        assert unicode.nfkc(text) == unicodedata.normalize("NFKC", text)


def test_a_word_too_long_to_stem_is_counted_as_written_and_its_event_is_scored():
    long = "á" * normalise.MAX_STEMMED_CHARACTERS + "s"
    preprocessor = normalise.Preprocessor(Preprocessing(stemming="spanish"))
    assert preprocessor.rewrite(f"premios {long}") == f"premi {long}"
    assert preprocessor.rewrite(long[1:]) != long[1:]
    harness = Harness({"fields": {"text": {"type": "text", "stemming": "spanish"}}})
    harness.send(event("first", "premios", label="ham"))
    before = harness.digest
    harness.send(event("padded", f"premios {long}", label="ham"), label("padded", None))
    assert (len(harness.predictions), harness.reasons, harness.digest) == (2, [], before)


def test_an_entity_that_tags_had_split_may_have_any_number_of_digits():
    assert former_strip_html("a&#" + "1111<b>" * 2000 + ";b") == "a b"


def test_words_that_are_chosen_for_their_hashes_do_not_crowd_together():
    words = [f"w{number}" for number in range(40_000)]
    chosen = [
        word for word, each in zip(words, hash_tokens(words).tolist(), strict=True) if each % 4096 < 128
    ]
    chosen, longest = chosen[:1000], []
    for _ in range(5):  # the seed is random
        found = bags.Bags(bags.TokenSpan.zeros(1, 1), np.empty(1000, np.uint64), np.empty(1000))
        seen = bags.merge_buffer(1000)
        bags.bag_strings(bags.pack_strings(chosen), np.array([[1000]]), np.zeros(1, np.int64), found, 0, seen)
        longest.append(max(len(list(run)) for is_used, run in groupby(seen[:4096] >= 0) if is_used))
    assert min(longest) < 50


def test_nor_do_keys_that_are_chosen_for_their_slots_in_another_count_table():
    def filled(keys):
        made = table.empty_table(4096, 3)
        rows = np.ones((len(keys), made.keys.shape[1])).view(np.uint64)
        rows[:, table.KEY] = keys
        table.put_rows(made, rows)
        return made

    keys, known = hash_tokens([f"w{number}" for number in range(40_000)]), filled([])
    with np.errstate(over="ignore"):
        chosen = [key for key in keys if table.home_slot(known.keys, key) < 128][:1000]
    used = filled(chosen).keys[:, table.KEY] != table.EMPTY
    assert used.sum() == 1000
    assert max(len(list(run)) for is_used, run in groupby(used) if is_used) < 100
