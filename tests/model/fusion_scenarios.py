"""Seeded streams that between them reach every branch and every bound of the default fusion."""

import random
from math import exp
from typing import NamedTuple

from benchmarks.accuracy.streams import readings
from tests.model.fusion_twin.fusion import Step
from tests.model.streams import EVERY_FIELD, examples

EVEN = {"type": "posterior", "prior": {"a": 0.5, "b": 0.5}}
OTHER = {"a": "b", "b": "a"}


class Scenario(NamedTuple):
    fields: dict
    model: dict  # the table `[model]`
    steps: list  # of (Step, event)


def prompt(pairs):
    return [(Step(label, score=True, learn=True, prompt=True), event) for event, label in pairs]


def late(pairs):
    return [(Step(label, score=True, learn=True), event) for event, label in pairs]


def scored(pairs):
    return [(Step(score=True), event) for event, _ in pairs]


def withdrawn(pairs):
    return [(Step(label, unlearn=True), event) for event, label in pairs]


def changed(event, old, new):
    return [(Step(old, unlearn=True, changed=True), event), (Step(new, learn=True, changed=True), event)]


def flipped(pairs):
    return [(event, OTHER[label]) for event, label in pairs]


def mixed(pairs, draw):
    """Labels that are prompt, late, changed and withdrawn."""
    steps, waiting, learned = [], [], []
    for pair in pairs:
        is_prompt = draw.random() < 0.6
        steps += prompt([pair]) if is_prompt else scored([pair])
        (learned if is_prompt else waiting).append(pair)
        if waiting and draw.random() < 0.35:
            learned.append(waiting.pop(0))
            steps += late(learned[-1:])
        if learned and draw.random() < 0.12:
            event, old = learned.pop(draw.randrange(len(learned)))
            new = draw.choice(pairs)[1]
            steps += withdrawn([(event, old)]) if new == old else changed(event, old, new)
    return steps


def coin(count, draw):
    return draw.choices("ab", k=count)


def in_runs(count, draw, change=0.05):
    labels = ["a"]
    while len(labels) < count:
        labels.append(OTHER[labels[-1]] if draw.random() < change else labels[-1])
    return labels


def with_log_odds(log_odds):
    return {"a": 1 / (1 + exp(log_odds)), "b": 1 / (1 + exp(-log_odds))}


def classified(labels, draw, mean=1.0, deviation=1.4):
    """Events whose field `x` is an outside classifier's opinion."""
    return [
        ({"x": with_log_odds(draw.gauss(mean if label == "b" else -mean, deviation))}, label)
        for label in labels
    ]


def of_two_classes(steps, **model):
    return Scenario({"x": EVEN}, {"classes": ["a", "b"], **model}, steps)


def every_field_type(draw):
    return Scenario(EVERY_FIELD, {}, mixed([*examples(400), ({}, "a")], draw))


def half_life_and_declared_classes(draw):
    fields = {"text": {"type": "text", "models": ["bernoulli"]}, "tokens": "tokens", "category": "category"}
    model = {"classes": ["c", "b", "a"], "half_life_examples": 60}
    return Scenario(fields, model, mixed(examples(250, seed=1), draw))


def classes_that_come_and_go(draw):
    """From no class to seventy, so that the biases cross into a second block of weights."""
    pairs = []
    for number in range(450):
        label = draw.randrange(min(2 + number // 4, 70))
        pairs.append(({"kind": f"k{label + draw.randrange(2)}", "size": draw.gauss(label, 2)}, f"c{label}"))
    start = prompt(pairs[:1]) + withdrawn(pairs[:1]) + scored(pairs[:1])
    return Scenario({"kind": "category", "size": "number"}, {}, start + mixed(pairs, draw))


def over_a_block_of_sensors(draw):
    fields = {f"n{number}": "number" for number in range(24)}
    pairs = [
        ({name: draw.gauss(0.4 * (label == "b"), 1) for name in fields if draw.random() < 0.9}, label)
        for label in coin(150, draw)
    ]
    return Scenario(fields, {}, mixed(pairs, draw))


def sorted_labels(draw):
    return of_two_classes(prompt(classified([*"a" * 60, *"b" * 60, *"a" * 150, *coin(60, draw)], draw)))


def runs_that_begin_and_end(draw):
    """Recency comes on, is put off by a late label and by a withdrawal, and ends with the runs."""
    pairs = classified(in_runs(700, draw) + coin(900, draw), draw)
    steps = prompt(pairs[:400]) + late(pairs[400:402]) + prompt(pairs[402:450]) + withdrawn(pairs[:1])
    return of_two_classes(steps + prompt(pairs[450:]))


def runs_and_then_confident_mistakes(draw):
    """The mistakes drive the sharpening to its bound."""
    pairs = classified(in_runs(130, draw), draw) + classified("ab" * 4, draw, mean=-30)
    return of_two_classes(prompt(pairs + classified(in_runs(60, draw), draw)))


def a_saving_that_fades(draw):
    """Mistakes save the most that one label can. The saving then sinks slowly past its threshold."""
    steps = prompt(classified(in_runs(40, draw), draw))
    for _ in range(3):
        steps += late(classified(coin(60, draw), draw, mean=2)) + prompt(classified("a", draw, mean=-34))
    return of_two_classes(steps + prompt(classified(in_runs(900, draw), draw, mean=12, deviation=0.1)))


def runs_of_three_classes(draw):
    pairs = examples(450, seed=2)
    runs = [
        pair for at in range(0, 450, 45) for pair in sorted(pairs[at : at + 45], key=lambda pair: pair[1])
    ]
    return Scenario({"category": "category", "posterior": "posterior"}, {}, prompt(runs))


def runs_without_recent_labels(draw):
    return of_two_classes(prompt(classified(in_runs(200, draw), draw)), recent_labels=False)


def classes_that_alternate(draw):
    return of_two_classes(prompt(classified("ab" * 100, draw)))


def wrong_labels_that_are_withdrawn(draw):
    fields, pairs = {"x": EVEN}, classified(coin(500, draw), draw, mean=4)
    wrong = flipped(pairs[200:400])
    return Scenario(fields, {}, late(pairs[:200] + wrong) + withdrawn(wrong) + late(pairs[400:]))


def wrong_labels_that_are_changed(draw):
    pairs = classified(coin(300, draw), draw, mean=3)
    changes = [step for event, label in pairs[200:240] for step in changed(event, OTHER[label], label)]
    return of_two_classes(late(pairs[:200] + flipped(pairs[200:240])) + changes + late(pairs[240:]))


def a_flawless_stream_that_flips(draw):
    pairs = classified(coin(1700, draw), draw, mean=8, deviation=0.1)
    return of_two_classes(late(pairs[:1300] + flipped(pairs[1300:])))


def odds_that_grow_past_certainty(draw):
    labels = enumerate(coin(300, draw))
    return of_two_classes(
        late(classified(label, draw, 18 + at / 100, deviation=0)[0] for at, label in labels)
    )


def small_and_steady_errors(draw):
    """With no evidence and one rare class, the error's variance sinks to its floor."""
    steps = late(classified("ababab", draw, mean=3) + [({}, "a")] * 1000 + classified("ab", draw))
    return of_two_classes(steps)


def outliers(draw):
    """Evidence far beyond the soft clip's bound, for and against the label."""
    pairs = [({"size": draw.gauss(3 * (label == "b"), 1)}, label) for label in coin(200, draw)]
    far = [({"size": sign * 10.0**power}, "a") for power in range(1, 5) for sign in (1, -1)]
    steps = late(pairs[:150]) + scored(far) + late(far[:4] + pairs[150:])
    return Scenario({"size": "number"}, {}, steps)


def a_faint_sensor_that_turns_loud(draw):
    """Faint but sure evidence earns a large weight, and loud evidence then meets the contribution's bound."""
    pairs = classified(coin(500, draw), draw, mean=0.3, deviation=0.05)
    return of_two_classes(late(pairs) + scored(classified("abab", draw, mean=30)))


def readings_in_long_runs(draw):
    pairs = readings(500, mean_run=70)
    steps = prompt(pairs[:300]) + scored(draw.sample(pairs, 30)) + withdrawn(pairs[:1]) + prompt(pairs[300:])
    return Scenario(dict.fromkeys(pairs[0][0], "number"), {}, steps)


SCENARIOS = {
    make.__name__: make
    for make in (
        every_field_type,
        half_life_and_declared_classes,
        classes_that_come_and_go,
        over_a_block_of_sensors,
        sorted_labels,
        runs_that_begin_and_end,
        runs_and_then_confident_mistakes,
        a_saving_that_fades,
        readings_in_long_runs,
        runs_of_three_classes,
        runs_without_recent_labels,
        classes_that_alternate,
        wrong_labels_that_are_withdrawn,
        wrong_labels_that_are_changed,
        a_flawless_stream_that_flips,
        odds_that_grow_past_certainty,
        small_and_steady_errors,
        outliers,
        a_faint_sensor_that_turns_loud,
    )
}


def scenario(name):
    return SCENARIOS[name](random.Random(name))
