"""One set of defaults on real streams, given only the field types and the classes."""

from functools import cache

import numpy as np
import pytest
from river import datasets

from benchmarks.accuracy import scoring, streams
from benchmarks.accuracy.scoring import figures, streamnb
from benchmarks.accuracy.upgrade import upgrades
from streamnb.model.steps import SCORE
from tests.support import shared_rows

# The least accuracy and the most log-loss: those of the best peer known, or better.
TARGETS = {
    "sms_spam": (0.9839, 0.0399),
    "youtube_spam": (0.9591, 0.1449),
    "sentiment_sentences": (0.8013, 0.437),
    "airline_tweets": (0.8089, 0.497),
    "zh_waimai": (0.8937, 0.292),
    "ag_news": (0.8642, 0.4063),
    "elec2": (0.8733, 0.321),
    "noaa_weather": (0.7973, 0.432),
    "mushroom": (0.9975, 0.008),
    "Bananas": (0.8804, 0.299),
}


@cache
def stream(name):
    if name == "Bananas":
        return streams.numeric(name, datasets.Bananas())
    return streams.stream_of(name, shared_rows(name))


def test_the_figures_of_four_answers():
    answers = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.0, 1.0]])
    found = figures(answers, [0, 0, 1, 0])
    assert found == pytest.approx((0.75, -np.log(0.95 * 0.95 * 0.65 * 1e-15) / 4, (0.9 + 0.35) / 4))


@pytest.mark.parametrize("name", TARGETS)
def test_a_stream_meets_its_targets(name):
    found = figures(streamnb(stream(name)), stream(name).labels)
    assert found.accuracy >= TARGETS[name][0]
    assert found.log_loss <= TARGETS[name][1]
    assert found.calibration_error <= 0.02


def test_electricity_is_foretold_better_than_by_its_last_label():
    labels = stream("elec2").labels
    assert figures(streamnb(stream("elec2")), labels).accuracy > np.mean(np.diff(labels) == 0) + 0.02


def test_labels_a_thousand_rows_late():
    sms = stream("sms_spam")
    answers, half = streamnb(sms, label_delay=1000), len(sms.rows) // 2
    assert (answers[:1001] == 0.5).all()
    assert figures(answers[half:], sms.labels[half:]).log_loss <= 0.06


@pytest.mark.parametrize(
    ("name", "most_in_all"),
    [("youtube_spam", 0.99), ("sms_spam", 1.01), ("elec2", 0.99), ("mushroom", 1.01), ("Bananas", 0.6)],
)
def test_a_model_that_gains_the_newer_sensors_is_no_worse_over_any_thousand_events(name, most_in_all):
    for found in upgrades(stream(name), shares=[0.3]):
        assert found.worst <= 1.02 and found.in_all < most_in_all


@pytest.mark.parametrize("name", ["sms_spam", "ag_news"])
@pytest.mark.parametrize(("blocks", "margin"), [(1, 0.05), (3, 0.1)])
def test_a_history_sorted_by_class_trains_about_as_well_as_a_mixed_one(name, blocks, margin):
    rows = streams.shuffled(stream(name)).rows
    history, later = rows[:4500], rows[4500:]

    def loss_later(history):
        whole = stream(name)._replace(rows=history + later)
        steps = scoring.steps_of(whole)
        steps.actions[len(history) :] = SCORE
        answers = scoring.model_for(whole).run(scoring.columns_of(whole), steps).probabilities
        return figures(answers[len(history) :], whole.labels[len(history) :]).log_loss

    in_blocks = [sorted(history[block::blocks], key=lambda row: row["label"]) for block in range(blocks)]
    assert loss_later([row for block in in_blocks for row in block]) < loss_later(history) + margin
