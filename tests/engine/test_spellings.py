"""Spellings of one word or class, and what earlier counting versions made of them."""

from itertools import combinations

import numpy as np
import pytest

from streamnb.class_names import by_class
from streamnb.engine import Engine
from streamnb.engine.packing import pack
from streamnb.engine.updates import read_updates
from streamnb.model.features.normalise import split_words
from streamnb.model.steps import UNLEARN
from tests.engine.harness import Harness, digest_of, event, label


@pytest.mark.parametrize(
    "spellings",
    [
        ["İNDİRİM", "indirim", "I\u0307ndirim"],
        ["FIRSAT", "fırsat", "Fırsat"],
        ["كتاب", "كِتَابٌ", "كتـــاب", "کتاب", "ﻛﺘﺎﺏ"],
        ["علي", "علی", "عَلِيّ"],
        ["۱۲", "١٢"],
        ["שלום", "שָׁלוֹם"],
    ],
)
def test_spellings_of_one_word(spellings):
    assert len(split_words(spellings[0])) == 1
    assert len({digest_of((f"a {spelling} b", "x")) for spelling in spellings}) == 1


def test_other_marks_still_count():
    for one, other in combinations(["سأل", "سال", "é", "e", "कम", "काम", "ż", "z"], 2):
        assert split_words(one) != split_words(other)


def test_turkish_is_stemmed_with_its_dotless_i():
    config = {"fields": {"text": {"type": "text", "stemming": "turkish", "stop_words": ["mı"]}}}
    assert digest_of(("KIZLARI MI", "x"), config=config) == digest_of(("kızları", "x"), config=config)
    assert digest_of(("kızları", "x"), config=config) == digest_of(("kız", "x"), config=config)


@pytest.mark.parametrize("size", [1, 99])
def test_turkish_capitals_name_the_same_class(size):
    names = ["TARAFSIZ", "tarafsız", "iyi", "İYİ", "sık", "sik", "Tarafsız"]
    harness, events = Harness(), [event(number, label=name) for number, name in enumerate(names)]
    for start in range(0, len(events), size):
        harness.send(*events[start : start + size])
    assert harness.counts == {"TARAFSIZ": 3, "iyi": 2, "sık": 1, "sik": 1}


def test_they_match_the_config_too():
    config = {"model": {"classes": ["tarafsız", "iyi"]}, "labels": {"aliases": {"kararsız": "tarafsız"}}}
    harness = Harness(config)
    harness.send(event(1, label="TARAFSIZ"), event(2, label="KARARSIZ"), event(3), label(3, "İYİ"))
    assert harness.counts == {"tarafsız": 2, "iyi": 1}


@pytest.mark.parametrize("model", [{}, {"classes": ["tarafsız", "iyi"]}])
def test_they_match_a_posteriors_names_and_a_threshold(model):
    def predictions(neutral, good):
        field = {"type": "posterior", "prior": {neutral: 0.3, good: 0.7}}
        output = {"thresholds": {neutral: 1.0}}
        harness = Harness({"model": model, "fields": {"theirs": field}, "output": output})
        for _ in range(20):
            harness.send({"theirs": {neutral: 0.8, good: 0.2}, "label": "tarafsız"})
            harness.send({"theirs": {neutral: 0.2, good: 0.8}, "label": "iyi"})
        return harness.predictions

    found = predictions("TARAFSIZ", "İYİ")
    assert found == predictions("tarafsız", "iyi")
    assert [(each["prediction"], each["status"]) for each in found[-2:]] == [
        ("tarafsız", "unsure"),
        ("iyi", "ok"),
    ]


def test_a_setting_of_one_class_does_not_reach_a_distinct_one():
    names = ["TARAFSIZ", "tarafsız"]
    assert [by_class({"TARAFSIZ": 1}, name, names) for name in names] == [1, None]


def test_declared_and_stored_classes_that_were_distinct_stay_so():
    names = ["TARAFSIZ", "tarafsız"]
    declared, stored = Harness({"model": {"classes": names}}), Harness()
    declared.send(*(event(name, label=name) for name in names))
    model = declared.engine.model
    stored.engine = Engine(stored.engine.config, model.load(stored.engine.config, model.dump()))
    stored.send(*(event(name, label=name) for name in names))
    assert stored.counts == {"TARAFSIZ": 2, "tarafsız": 2}


CHANGED_TEXT = "İNDİRİM fırsat کِتَـــاب <p hidden>lunches</p>a<a href=x>b</a> <friend claim"
FIELDS = {
    "text": "text",
    "page": {"type": "text", "strip_html": True},
    "stems": {"type": "text", "strip_html": True, "stemming": "turkish", "stop_words": ["fırsat"]},
}
VERSION_2_DIGEST = "a1ffd4a49f1f83437724aa6d5c8c595aa5ff7bd2c453503474398245de40f1ab"  # as its code gave it


def learned_by(version):
    """An engine that has counted one event as that version did, by its journal entry, and remembers so."""
    harness = Harness({"fields": FIELDS}, track_changes=True)
    harness.send({"id": "a", "label": "spam", **dict.fromkeys(FIELDS, CHANGED_TEXT)})
    assert harness.digest != VERSION_2_DIGEST
    entry = harness.engine.take_updates()
    undone, former = read_updates(entry, None), read_updates(entry, None)
    undone.actions, former.versions = [UNLEARN], [version]
    for updates in (undone, former):
        harness.engine.replay_updates(pack(updates))
    records, first = harness.engine.store.shards[0].records, np.array([0])
    record = records.get(first)
    record["version"] = version
    records.set(first, record)
    return harness


@pytest.mark.parametrize("version", [1, 2])
def test_what_an_earlier_version_counted_is_subtracted_exactly_and_counted_anew(version):
    harness, fresh = learned_by(version), Harness({"fields": FIELDS})
    assert harness.digest == VERSION_2_DIGEST
    harness.send(label("a", "ham"))
    fresh.send({"label": "ham", **dict.fromkeys(FIELDS, CHANGED_TEXT)})
    assert harness.digest == fresh.digest
    assert harness.engine.sizes().model.vocabulary == fresh.engine.sizes().model.vocabulary
