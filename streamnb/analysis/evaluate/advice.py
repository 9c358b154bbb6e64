"""What an evaluation's figures mean, and what to try next, in plain sentences."""

from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np

from streamnb.analysis.evaluate.embedding_cost import EmbeddingReport
from streamnb.analysis.evaluate.evaluation import Evaluation
from streamnb.analysis.evaluate.scores import QualityScores
from streamnb.analysis.evaluate.trial import ReferenceScores
from streamnb.analysis.wording import HOW_TO_SHUFFLE, count, field_of, some
from streamnb.class_names import lookalikes
from streamnb.fields.spec import Combination
from streamnb.model.spec import sensor_specs

# Below this, calibration error is mostly the noise of its own bins.
ENOUGH_EXAMPLES = 500
GOOD_CALIBRATION_ERROR = 0.025
# A variant must cut the log-loss by this share to be recommended.
CLEAR_GAIN = 0.05
CLEAR_ACCURACY_GAIN = 0.01
# A class this many times rarer than one that is spelt much like it is probably a typo.
MISSPELLING_RARITY = 20

BASELINE_NAMES = {"majority": "the commonest class", "last_label": "the last label"}


def advise(result: Evaluation) -> Iterator[str]:
    scores = result.scores
    seen = [name for name, each in scores.classes.items() if each.examples]
    if len(seen) < 2:
        yield f"Every label is {seen[0]!r}, so these figures say nothing. It needs two classes or more."
    elif result.label_changes <= len(seen) and scores.examples >= 10 * len(seen):
        yield f"The file is sorted by label, so these figures mislead. {HOW_TO_SHUFFLE}."
    else:
        yield _against_baselines(result)
        yield _on_calibration(scores, has_threshold=result.at_rate is not None)
        if result.embedding:
            yield _on_embedding(scores, result.embedding)
        if scores.examples >= ENOUGH_EXAMPLES:
            yield from _on_learning(result)
            yield from _on_variants(result)
        if len(result.sensors) > 1:
            yield "`streamnb audit` shows whether the sensors repeat each other, and tries other configs."


def misspelt_classes(result: Evaluation) -> Iterator[str]:
    """Warn of two spellings of one name, and of rare classes that are spelt much like a common one."""
    scores = result.scores
    typos = dict(_typos(scores))
    pairs = [] if result.config.model.classes else lookalikes(scores.classes)
    others = {name: first for name, first in pairs if typos.get(first) != name}
    for name, meant in (others | typos).items():
        rare = f"{some([name])} ({count(scores.classes[name].examples, 'example')})"
        yield f"{rare} is a class of its own: is it {some([meant])} misspelt?"


def _typos(scores: QualityScores) -> Iterator[tuple[str, str]]:
    """Each rare class with the common one that it resembles. Names with digits are codes, and left alone."""
    sizes = {name: each.examples for name, each in scores.classes.items() if not any(map(str.isdigit, name))}
    for name, size in sizes.items():
        commoner = [other for other in sizes if sizes[other] >= MISSPELLING_RARITY * size > 0]
        for meant in get_close_matches(name, commoner, n=1, cutoff=0.75):
            yield name, meant


def _against_baselines(result: Evaluation) -> str:
    name, best = max(result.baselines.items(), key=lambda item: item[1].accuracy)
    accuracy = result.scores.accuracy
    both = f"It is right {accuracy:.1%} of the time"
    both += f", against {best.accuracy:.1%} for guessing {BASELINE_NAMES[name]}"
    noise = (accuracy * (1 - accuracy) / result.scores.examples) ** 0.5
    if accuracy - best.accuracy <= 2 * noise:
        if accuracy - result.baselines["majority"].accuracy > 2 * noise:
            return (
                f"{both}: the labels come in runs. If yours will come late, try --label-delay. "
                "If the file is only grouped by class, shuffle it."
            )
        return f"{both}: no clear gain. It needs more examples, or fields that say more about the label."
    return f"{both}: {(accuracy - best.accuracy) / (1 - best.accuracy):.0%} fewer mistakes."


def _on_calibration(scores: QualityScores, has_threshold: bool) -> str:
    if scores.examples < ENOUGH_EXAMPLES:
        return (
            f"With under {ENOUGH_EXAMPLES} examples these figures are rough, and the model is still learning."
        )
    gap = f"on average they are {100 * scores.calibration_error:.1f} points from how often it is right"
    if scores.calibration_error <= GOOD_CALIBRATION_ERROR:
        return f"Its probabilities can be taken at face value: {gap}."
    next_step = "" if has_threshold else " Choose a threshold with --false-positive-rate."
    return f"Take its probabilities with care: {gap}.{next_step}"


def _on_embedding(scores: QualityScores, embedding: EmbeddingReport) -> str:
    without = embedding.without
    return (
        f"`embed` takes accuracy from {without.accuracy:.1%} to {scores.accuracy:.1%}, and log-loss from "
        f"{without.log_loss:.3f} to {scores.log_loss:.3f}. For each event it costs "
        f"{1000 * embedding.seconds_per_event:,.1f} ms of one core, and {embedding.bytes_per_event:,} bytes "
        "while the event is remembered."
    )


def _on_learning(result: Evaluation) -> Iterator[str]:
    ends, accuracies = result.curve
    half = len(ends) // 2
    later = float(np.average(accuracies[half:, 0], weights=np.diff(ends)[half - 1 :]))
    if later > result.scores.accuracy + CLEAR_ACCURACY_GAIN:
        yield f"It starts from nothing: in the second half it is right {later:.1%} of the time."


def _on_variants(result: Evaluation) -> Iterator[str]:
    scores = result.scores
    for name, other in result.fusion.items():
        if _beats(other, scores):
            yield f'Set [model] fusion = "{name}": it cuts the log-loss to {other.log_loss:.3f}.'
    for kind, each in result.compare.items():
        if each.scores and _beats(each.scores, scores):
            yield f'{kind.title()} alone does better here: try models = ["{kind}"] on {some(each.fields)}.'
    prior = result.baselines["majority"]
    useful = {field_of(name) for name, reference in result.sensors.items() if _beats_prior(reference, prior)}
    useful |= _combined_fields(result)
    idle = [name for name, field in result.config.fields.items() if useful.isdisjoint(field.parts(name))]
    if 0 < len(idle) < len(result.config.fields):
        yield f"Alone, {some(idle)} did no better than guessing. Try a config that leaves such fields out."


def _combined_fields(result: Evaluation) -> set[str]:
    """The forest's fields, if it does better than any other sensor: one may be of use only in combination."""
    best = min(result.sensors, key=lambda name: result.sensors[name].log_loss, default=None)
    for sensor in sensor_specs(result.config):
        if sensor.name == best and isinstance(sensor.feature, Combination):
            return {*sensor.feature.numbers, *sensor.feature.categories}
    return set()


def _beats(other: QualityScores, scores: QualityScores) -> bool:
    return other.log_loss < (1 - CLEAR_GAIN) * scores.log_loss and other.accuracy >= scores.accuracy


def _beats_prior(reference: ReferenceScores, prior: ReferenceScores) -> bool:
    return reference.log_loss < 0.995 * prior.log_loss or reference.accuracy > prior.accuracy + 0.005
