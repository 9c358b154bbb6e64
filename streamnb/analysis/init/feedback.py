"""The `[labels]` table that fits a sample of feedback, and the id by which that meets its events."""

from collections.abc import Mapping
from typing import NamedTuple

from streamnb.analysis.init.checking import ConfigLine, is_readable, rejections
from streamnb.analysis.init.inference import USUAL_SHARE
from streamnb.analysis.init.sample import MessageSample
from streamnb.analysis.init.survey import Survey, spell_labels
from streamnb.analysis.wording import count, some
from streamnb.errors import UsageError

# Corrections repeat an id.
_LEAST_DISTINCT_SHARE = 0.25
# Two counters overlap by chance, so among keys that match about as well, the name decides.
_NEARLY_BEST = 0.9


class Feedback(NamedTuple):
    """Where feedback keeps its id and its label, and the events' key that the id matches."""

    id: str
    label: str
    event_id: str | None
    matches: int  # ids that both samples have
    classes: list[str]
    warnings: list[str]


def propose_feedback(
    sample: MessageSample, label_field: str | None, event_ids: Mapping[str, set[str]]
) -> Feedback:
    """`event_ids` has the values of each key that may be the events' id, best first."""
    survey = Survey(sample, label_field)
    label = survey.named_label() or survey.feedback_label()
    if label is None:
        choices = some(survey.label_candidates or list(survey.guesses))
        raise UsageError(f"no key of --labels is clearly the label: choose from {choices} with --label-field")
    rows = survey.columns[label].keys()
    ids = {name: survey.ids(name, rows) for name in _id_candidates(survey, label, event_ids)}
    if not ids:
        raise UsageError(f"found no id in --labels, whose keys are {some(list(survey.columns))}")
    matches = {(own, event): len(ids[own] & values) for own in ids for event, values in event_ids.items()}
    least = _NEARLY_BEST * max(matches.values(), default=0)
    own_id, event_id = next((pair for pair in matches if matches[pair] >= least), (next(iter(ids)), None))
    warnings = [
        f"Of the sampled labels, {rejection.rows:,} will be rejected: {rejection.detail}."
        for rejection in rejections(sample, [ConfigLine("id", own_id), ConfigLine("label", label)]).values()
    ]
    if not is_readable(sample, ConfigLine("label", label), len(rows), 0.5):
        raise UsageError(f"{warnings[-1]} Name the label's key with --label-field")
    if sample.unreadable:
        warnings.append(f"{count(sample.unreadable, 'label')} cannot be read ({sample.first_fault}).")
    if not least:
        warnings.append(f"No sampled label's {own_id!r} is the id of a sampled event: check both `id` lines.")
    classes = sorted(set(spell_labels(survey.columns[label]).values()))
    return Feedback(own_id, label, event_id, matches.get((own_id, event_id or ""), 0), classes, warnings)


def _id_candidates(survey: Survey, label: str, event_ids: Mapping[str, set[str]]) -> list[str]:
    """Best first. Feedback's own `id` yields to a key such as `message_id`, which refers to an event."""
    rows = survey.columns[label].keys()
    own_ids = {f"{survey.envelope.body}id", *survey.envelope.ids[:1], "$header.ce_id"}
    likely = survey.id_candidates(rows, _LEAST_DISTINCT_SHARE)
    matching = [
        name
        for name in survey.guesses
        if any(not values.isdisjoint(survey.ids(name, rows)) for values in event_ids.values())
        and len(survey.ids(name, rows)) >= _LEAST_DISTINCT_SHARE * len(rows)
    ]
    ranked = sorted(likely, key=lambda name: (not survey.may_name_events(name), name in own_ids))
    return [
        name
        for name in dict.fromkeys(ranked + matching)
        if name != label and is_readable(survey.sample, ConfigLine("id", name), len(rows), USUAL_SHARE)
    ]
