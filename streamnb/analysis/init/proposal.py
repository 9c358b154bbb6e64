"""The config that fits a sample: which key is the label, which the id, and which are fields."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import UNSET, Struct, field

from streamnb.analysis.init.checking import ConfigLine, decode, is_readable, rejections
from streamnb.analysis.init.feedback import Feedback, propose_feedback
from streamnb.analysis.init.inference import USUAL_SHARE, TypeGuess
from streamnb.analysis.init.leaks import find_leak
from streamnb.analysis.init.sample import MessageSample, sample_rows
from streamnb.analysis.init.survey import Survey, spell_labels
from streamnb.analysis.wording import count, some
from streamnb.config import class_key
from streamnb.config.settings import Limits
from streamnb.errors import UsageError
from streamnb.times import TimeUnit
from streamnb.transport.files import FORMATS_READ, MAIL_KEY

# Nothing can stand in for a label, so one is kept unless most of its values are rejected.
_LEAST_LABEL_SHARE = 0.5


class Proposal(Struct):
    """A proposed config: the label, the id and the fields of a sample, and any label leaks."""

    rows_scanned: int
    rows_sampled: int
    label: str | None  # None where no key is clearly it
    label_candidates: list[str]
    classes: list[str]
    id: str | None
    guesses: dict[str, TypeGuess]  # every key but the label and the id
    leaks: dict[str, str]
    time: tuple[str, TimeUnit] | None = None
    feedback: Feedback | None = None
    expects_label: bool = True  # not on a topic, nor beside a source of labels
    unusable: dict[str, str] = field(
        default_factory=dict
    )  # why "id" or "label" may not be left as its default
    faults: list[str] = field(default_factory=list)  # what else trying it on the sample showed
    tenant: str | None = None

    @property
    def fields(self) -> dict[str, TypeGuess]:
        return {name: guess for name, guess in self.guesses.items() if guess.type}

    def warnings(self) -> list[str]:
        found = [
            f"{name!r} gives the label away: {how}. "
            + ("Remove it unless it is known before the label is." if name in self.fields else "Keep it out.")
            for name, how in self.leaks.items()
        ]
        found += [
            f"{name!r} is not of type {guess.type} in {guess.misfits:,} sampled rows, which will be rejected."
            for name, guess in self.fields.items()
            if guess.misfits
        ]
        if len(self.classes) > Limits().classes:
            label = self.feedback.label if self.feedback else self.label
            found.append(
                f"The label {label!r} has {len(self.classes):,} values, over limits.classes. If it is a "
                "quantity, group it into ranges; if it is the wrong key, name another with --label-field."
            )
        return found + self.faults + (self.feedback.warnings if self.feedback else [])

    def no_label_message(self) -> str:
        if "label" in self.unusable:
            return f"{self.unusable['label']}: name another key with --label-field"
        if not self.expects_label:
            return "the events have no label: name one with --label-field, or their feedback with --labels"
        if self.label_candidates:
            return (
                f"no key is clearly the label: choose from {some(self.label_candidates)} with --label-field"
            )
        if list(self.guesses) == [MAIL_KEY] and self.guesses[MAIL_KEY].type == "email":
            return "the mail has no labels: give a folder with a subfolder or an mbox for each class"
        formats = f". If the file is in another format: {FORMATS_READ}"
        return f"found no label among {some(list(self.guesses))}: name it with --label-field{formats}"


def propose(
    rows: MessageSample | Iterable[Mapping[str, Any]],
    label_field: str | None = None,
    labels: MessageSample | None = None,
) -> Proposal:
    """Propose a config, and try it on the sample. With `labels`, `label_field` is a key of those."""
    sample = rows if isinstance(rows, MessageSample) else sample_rows(rows)
    survey = Survey(sample, None if labels else label_field)
    expects_label = not (sample.is_topic or labels)
    label, unusable = _find_label(survey, expects_label)
    guesses = _readable_fields(survey, label)
    # The other rows are label messages, in which every field is absent.
    events = {row for name, guess in guesses.items() if guess.type for row in survey.columns[name]}
    if not events:
        left_out = some([f"{name}: {guess.reason}" for name, guess in guesses.items()])
        raise UsageError(f"found no key to learn from; left out: {left_out}. Name the fields in a config")
    ids = [
        name
        for name in survey.id_candidates(events)
        if name != label and _reads(survey, ConfigLine("id", name))
    ]
    feedback = None
    if labels is not None:
        feedback = propose_feedback(labels, label_field, {name: survey.ids(name, events) for name in ids})
    id_key = feedback.event_id if feedback else next(iter(ids), None)
    if id_key is None and (
        why := "`id` is the label" if label == "id" else _why_unread(sample, ConfigLine("id", "id"))
    ):
        unusable["id"] = why
    guesses = {name: guess for name, guess in guesses.items() if name != id_key}
    spelt = spell_labels(survey.columns[label]) if label else {}
    event_labels = {row: text for row, text in spelt.items() if row in events}
    leaks = {name: find_leak(survey.columns[name], guess, event_labels) for name, guess in guesses.items()}
    times = (
        time
        for time in survey.time_candidates()
        if time[0] != label and _reads(survey, ConfigLine("time", *time))
    )
    envelope = survey.envelope
    outer_keys = [envelope.outer_key(name) for name in survey.outer_keys if name not in (id_key, label)]
    proposal = Proposal(
        rows_scanned=sample.scanned,
        rows_sampled=len(sample.rows),
        label=label,
        label_candidates=survey.label_candidates,
        classes=feedback.classes if feedback else sorted(set(spelt.values())),
        id=id_key,
        guesses=guesses | dict.fromkeys(outer_keys, TypeGuess(None, f"of the {envelope.name} envelope")),
        leaks={name: how for name, how in leaks.items() if how},
        time=next(times, None),
        feedback=feedback,
        expects_label=expects_label,
        unusable=unusable,
        tenant=next((name for name in survey.tenant_candidates() if name not in (id_key, label)), None),
    )
    proposal.faults += _faults(sample, proposal)
    return proposal


def _find_label(survey: Survey, is_expected: bool) -> tuple[str | None, dict[str, str]]:
    """The label, and why there is none if that is because the likely key would reject the rows."""
    label = survey.named_label() or survey.likely_label(is_expected)
    if label is not None and _reads(survey, ConfigLine("label", label), _LEAST_LABEL_SHARE):
        return label, {}
    why = _why_unread(survey.sample, ConfigLine("label", label or "label"))
    return None, {"label": why} if why else {}


def _readable_fields(survey: Survey, label: str | None) -> dict[str, TypeGuess]:
    """The guesses, with no type for a field that would reject more than a few of its rows."""
    guesses = {name: guess for name, guess in survey.guesses.items() if name != label}
    if label is None and "label" in guesses:
        guesses["label"] = TypeGuess(None, "named as a label is")
    lines = [ConfigLine("field", name, guess.type) for name, guess in guesses.items() if guess.type]
    for (_, name, _), rejection in rejections(survey.sample, lines).items():
        if rejection.rows <= (1 - USUAL_SHARE) * len(survey.columns[name]):
            guesses[name] = guesses[name]._replace(misfits=rejection.rows)
        else:
            guesses[name] = TypeGuess(
                None, f"it would reject {count(rejection.rows, 'row')}: {rejection.detail}"
            )
    return guesses


def _reads(survey: Survey, line: ConfigLine, least_share: float = USUAL_SHARE) -> bool:
    return is_readable(survey.sample, line, len(survey.columns[line.key]), least_share)


def _why_unread(sample: MessageSample, line: ConfigLine) -> str | None:
    return next((rejection.detail for rejection in rejections(sample, [line]).values()), None)


def _faults(sample: MessageSample, proposal: Proposal) -> Iterator[str]:
    """Decode the sample under the whole proposal, and say what a run would stumble on."""
    keys = [
        line
        for line in (ConfigLine("id", proposal.id or ""), ConfigLine("label", proposal.label or ""))
        if line.key
    ]
    for rejection in rejections(sample, keys).values():
        yield f"{count(rejection.rows, 'sampled row')} will be rejected: {rejection.detail}."
    fields = [ConfigLine("field", name, guess.type or "") for name, guess in proposal.fields.items()]
    decoded, ambiguity = decode(sample, keys + fields, range(len(sample.rows)))
    if ambiguity:
        yield f"{ambiguity}."
    pairs = zip(decoded.has_fields, decoded.labels, strict=True)
    if empty := sum(not has_fields and label is UNSET for has_fields, label in pairs):
        yield f"{count(empty, 'sampled row')} will be rejected for having neither a field nor a label."
    for _, name, kind in fields:
        if kind == "posterior" and proposal.classes:
            theirs = {key for shares in decoded.columns[name] for key in shares or ()}
            if theirs.isdisjoint(map(class_key, proposal.classes)):
                yield (
                    f"{name!r} scores {some(sorted(theirs))}, and none of the classes "
                    f"{some(proposal.classes)}: map them with `aliases` under [labels]."
                )
