"""The kernel that fuses the sensors' readings by Γ_opt, tempered or plain, step by step."""

import math
from typing import NamedTuple

from streamnb.model.fusion import recency, stacking
from streamnb.model.fusion.buffers import Scratch, Turn, begin_turn, recount, status
from streamnb.model.fusion.gamma import SMALLEST_PROBABILITY
from streamnb.model.fusion.logits import log_total, softmax
from streamnb.model.fusion.recency import Recency
from streamnb.model.fusion.stacking import Tempering
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.sensors.base import SILENT, Lessons, Readings, Records
from streamnb.model.steps import CHANGED, LEARN, PROMPT, SCORE, UNLEARN, Floats, Integers

_LOG_FLOOR = math.log(SMALLEST_PROBABILITY)
_MAX_LOSS = -math.log(1e-15)

FUSED, RAW = range(2)
LOSS_SUMS, LOSS_COUNTS = range(2)


class FusionState(NamedTuple):
    is_tempered: bool
    follows_labels: bool
    classes: Records
    tempering: Tempering
    recency: Recency
    scratch: Scratch


class Answers(NamedTuple):
    probabilities: Floats
    statuses: Integers
    learned: Integers
    losses: Floats  # (LOSS_SUMS, LOSS_COUNTS) × sensors
    opinions: Floats  # (FUSED, RAW) × scored × (the prior, then the sensors) × classes, as logits


@inlined
def _own_logits(likelihoods: Floats, has_prior: bool, turn: Turn) -> None:
    """Set `turn.spare` to a sensor's untempered logits, with no probability under Γ_opt's floor."""
    logits, top, likeliest, lowest = turn.spare, -math.inf, -math.inf, 0.0
    for number in turn.playing:
        top = max(top, likelihoods[number])
    for place in range(len(logits)):
        # `top` goes first, or a huge likelihood would swallow the prior.
        logits[place] = (
            likelihoods[turn.playing[place]] - top + (0.0 if has_prior else turn.log_masses[place])
        )
        likeliest = max(likeliest, logits[place])
    for place in range(len(logits)):
        logits[place] -= likeliest
        lowest = min(lowest, logits[place])
    if lowest < _LOG_FLOOR / 2:
        floor = _LOG_FLOOR + log_total(logits)
        for place in range(len(logits)):
            logits[place] = max(logits[place], floor)


@inlined
def _hear_alone(reading: Readings, tempers: Records, turn: Turn, losses: Floats, is_judged: bool) -> None:
    """Set each sensor's pull to what it is under plain fusion, and add up its own loss."""
    for sensor in range(len(reading.gains)):
        is_silent = reading.gains[sensor] == SILENT
        if not is_silent:
            _own_logits(reading.likelihoods[sensor], tempers[sensor].reads_posterior != 0, turn)
        for place in range(len(turn.playing)):
            turn.pulls[sensor, place] = 0.0 if is_silent else turn.spare[place] - turn.log_masses[place]
        if is_judged and not is_silent:
            losses[LOSS_SUMS, sensor] += min(log_total(turn.spare) - turn.spare[turn.own], _MAX_LOSS)
            losses[LOSS_COUNTS, sensor] += 1


@inlined
def _fuse(turn: Turn) -> None:
    """Γ_opt in its log form: the prior, and what each sensor adds to it."""
    for place in range(len(turn.playing)):
        logit = turn.prior[place]
        for sensor in range(len(turn.pulls)):
            logit += turn.pulls[sensor, place]
        turn.logits[place] = logit
    softmax(turn.logits, turn.probabilities)


@subroutine
def _write_opinions(turn: Turn, gains: Floats, quiet: float, opinions: Floats) -> None:
    """The inputs of Γ_opt as they stand. Sensors with a gain of `quiet` or less are left out."""
    for place in range(len(turn.playing)):
        opinions[0, turn.playing[place]] = turn.prior[place]
        for sensor in range(len(gains)):
            if gains[sensor] > quiet:
                opinions[1 + sensor, turn.playing[place]] = turn.prior[place] + turn.pulls[sensor, place]


@inlined
def _answer(turn: Turn, probabilities: Floats, status: int, answers: Answers, row: int) -> None:
    answers.statuses[row], answers.learned[row] = status, turn.learned
    for place in range(len(turn.playing)):
        answers.probabilities[row, turn.playing[place]] = probabilities[place]


@kernel
def run_fusion(
    state: FusionState, lessons: Lessons, readings: Readings, answers: Answers, row: int, frozen: bool
) -> int:
    """Answer from `row` on, and return the next row."""
    is_tempered, follows_labels, classes, tempered, recent, scratch = state
    quiet = 0.0 if is_tempered else SILENT  # tempering leaves out a sensor that has met one class only
    for step in range(len(lessons.actions)):
        action, label = lessons.actions[step], lessons.labels[step]
        reading = Readings(readings.likelihoods[step], readings.gains[step])
        if action & UNLEARN:
            recount(classes[label], -1)

        turn = begin_turn(classes, action, label, scratch)
        is_judged = action & LEARN != 0 and turn.own >= 0
        is_explained = action & SCORE != 0 and answers.opinions.shape[1] > 0
        if is_judged or is_explained or not is_tempered:
            _hear_alone(reading, tempered.tempers, turn, answers.losses, is_judged)
        if is_explained:
            _write_opinions(turn, reading.gains, SILENT, answers.opinions[RAW, row])
        if is_tempered:
            stacking.temper(tempered, turn, reading)
        _fuse(turn)

        if action & SCORE:
            is_shifted = recent.record[0].is_on != 0 and not frozen
            if is_shifted:
                recency.shift_prior(recent, turn)
            probabilities = turn.spare if is_shifted else turn.probabilities
            _answer(turn, probabilities, status(classes, reading.gains, quiet), answers, row)
            if is_explained:
                _write_opinions(turn, reading.gains, quiet, answers.opinions[FUSED, row])
            row += 1

        if is_tempered and action & (LEARN | UNLEARN):
            recent.record[0].is_on = 0
            is_changed = action & CHANGED != 0
            if action & LEARN:
                has_taught = stacking.learn(tempered, classes[label], label, turn, reading.gains, is_changed)
                if has_taught and follows_labels and action & PROMPT:
                    recency.learn(recent, turn)
            elif not is_changed:
                stacking.withdraw(tempered, turn)
        if action & LEARN:
            recount(classes[label], 1)
    return row
