"""The explainer: from a slice that has just been scored to its `tokens` and `reasons`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.config import Config
from streamnb.fields.email import EmailField
from streamnb.fields.spec import Embedding, Ngrams, SensorSpec
from streamnb.model.explain import settling
from streamnb.model.explain.candidates import Candidates, Chooser, summed
from streamnb.model.explain.contest import SHARES, AnswerRows, Contest, contest_of
from streamnb.model.explain.sharing import Credits, Scored
from streamnb.model.explain.whole_fields import WholeFields
from streamnb.model.explain.word_fields import MAX_TOKENS, MAX_WORDS, FieldCandidates, WordField
from streamnb.model.explain.wording import Wording
from streamnb.model.explain.writing import (
    ENTRY_COLUMNS,
    NO_ENTRY,
    PHRASE,
    TEXT_END,
    TEXT_START,
    VALUE_END,
    VALUE_START,
    WEIGHT,
    Values,
    in_parts,
)
from streamnb.model.fusion.kernel import Answers
from streamnb.model.fusion.trace import FusionTrace
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.sensors.counts.family import CountSensors
from streamnb.model.steps import SCORE, Columns, Explanations, Integers

MAX_REASONS = 12  # before the rest
MAX_STEPS = 1024  # of a slice, whose entries take several kilobytes a step
_ALWAYS = 1e18  # a rank above that of any weight


class Slice(NamedTuple):
    """A slice of steps that has just been run."""

    columns: Columns
    actions: Integers
    likelihoods: LogLikelihoods
    answers: Answers
    rows: slice  # its own, of the answers


class Explainer:
    """Explains one model's answers. It changes nothing in the model."""

    def __init__(
        self, config: Config, sensors: list[SensorSpec], names: list[str], counts: CountSensors
    ) -> None:
        """`names` are those of the answers' opinions. They begin with those of `sensors`."""
        self._counts, self._wording = counts, Wording()
        self._word_fields = _word_fields(config, sensors, counts.names, self._wording)
        with_words = {column for field in self._word_fields for column in field.columns}
        others: list[SensorSpec | str] = [*sensors, *names[len(sensors) :]]
        self._whole_fields = WholeFields(
            {column: each for column, each in enumerate(others) if column not in with_words},
            config.fields,
            counts.names,
            self._wording,
        )
        self._chooser = Chooser(config.fields, self._wording.fields)
        self._mail_parts = {
            field.phrases.word: field.mail_part
            for field in self._word_fields
            if field.mail_part and not field.is_text
        }
        self._owners = np.array([each.column for each in (*sensors, *(s for s in sensors if s.meta_feature))])
        scales = [sensor.weight_prior.soft_clip_scale for sensor in sensors]
        self._clip_scales = np.array(scales if config.model.fusion == "tempered" else [np.inf] * len(scales))

    def explain(self, run: Slice, classes: Sequence[str], found: Explanations) -> None:
        """Add the slice's lists to those that have been found."""
        steps, answers = np.flatnonzero(run.actions & SCORE), run.answers
        if len(classes) < 2 or not len(steps):
            for lists in found:
                lists.encoded += [b"[]"] * len(steps)
            return
        published = AnswerRows(
            answers.probabilities[run.rows],
            answers.fused_opinion_logits[run.rows],
            answers.raw_opinion_logits[run.rows],
            FusionTrace(*(each[run.rows] for each in answers.trace)),
            self._owners,
        )
        contest = contest_of(published)
        counts, values = self._counts, Values()
        scored = Scored(
            steps, contest, run.likelihoods, counts.trace, counts.state.sensors, self._clip_scales
        )
        fields = self._of_word_fields(scored, run.columns, values)
        reasons = self._of_words(fields, values) + self._whole_fields.candidates(scored, run.columns, values)
        entries, chosen = self._choose_reasons(
            Candidates.joined(reasons + self._of_prior(contest)), contest, values
        )
        self._describe_mail(entries, chosen, values)
        codes, write = values.codes, self._wording.phrases.write
        found.reasons.encoded += write(entries, chosen, codes, classes)
        found.tokens.encoded += (
            write(*self._choose_tokens(fields, values), codes, classes) if fields else [b"[]"] * len(steps)
        )

    def _of_word_fields(self, scored: Scored, columns: Columns, values: Values) -> list[FieldCandidates]:
        (events, _, rivals), rows = scored.contest.prior.shape, int(scored.trace.used[0])
        tokens, scratch, found = np.zeros((rivals, rows)), np.empty(rows), []
        for field in self._word_fields:
            absent, length = np.zeros((events, rivals)), np.zeros((events, rivals))
            credits = Credits(tokens, absent, length, np.zeros(events), scratch)
            found.append(
                field.candidates(scored, columns[field.name], self._counts.features, credits, values)
            )
        return found

    def _of_words(self, fields: list[FieldCandidates], values: Values) -> list[Candidates]:
        """The heaviest words of all the fields, and then what is left of each field."""
        if len(fields) > 1:
            words = Candidates.joined([field.words for field in fields])
            chosen = self._chooser.choose(words.entries, np.abs(words.weights), MAX_WORDS, values)
            is_chosen = np.zeros(words.entries.shape[:2], np.bool_)
            is_chosen.flat[chosen[chosen != NO_ENTRY]] = True
            ends = np.cumsum([field.words.entries.shape[1] for field in fields])
            for field, own in zip(fields, np.split(is_chosen, ends[:-1], axis=1), strict=True):
                field.words.margins[~own] = 0
        for field in fields:
            field.others.margins[:, 0] -= summed(field.words.margins.swapaxes(0, 1))
        return [each for field in fields for each in (field.words, field.others, *field.besides)]

    def _of_prior(self, contest: Contest) -> list[Candidates]:
        """All that is no sensor's contribution, and last a place for the rest."""
        words = self._wording
        found = Candidates.of([words.missing, words.recent, words.head_start, words.rivals], contest.prior)
        found.entries[contest.is_commoner, SHARES, PHRASE] = words.commoner
        return [found, Candidates.of(words.rest, np.zeros(contest.prior[:, :1].shape))]

    def _choose_reasons(
        self, found: Candidates, contest: Contest, values: Values
    ) -> tuple[Integers, Integers]:
        """The entries, laid end to end, and each event's places in them."""
        entries, margins = found.entries, np.ascontiguousarray(found.margins)
        ranks = np.empty(entries.shape[:2])
        settling.weigh(contest.classes, margins, entries, ranks)
        if unknown := self._whole_fields.unknown:
            is_unknown = np.isin(entries[:, :, PHRASE], unknown) & contest.is_open[:, None]
            # They take up to half of the places, and are put in their order by weight afterwards.
            is_kept = is_unknown & (is_unknown.cumsum(axis=1) <= MAX_REASONS // 2)
            chosen = self._chooser.choose(
                entries, ranks + is_unknown / 2 + _ALWAYS * is_kept, MAX_REASONS, values
            )
            order = np.argsort(np.where(chosen == NO_ENTRY, 1, -ranks.take(chosen)), axis=1, kind="stable")
            chosen = np.take_along_axis(chosen, order, axis=1)
        else:
            chosen = self._chooser.choose(entries, ranks, MAX_REASONS, values)
        chosen = np.concatenate([chosen, chosen[:, :1]], axis=1)
        settling.add_rest(contest.classes, contest.log_odds, margins, entries, chosen)
        return entries.reshape(-1, ENTRY_COLUMNS), chosen

    def _choose_tokens(self, fields: list[FieldCandidates], values: Values) -> tuple[Integers, Integers]:
        entries, margins = Candidates.joined([field.tokens for field in fields])
        weights = entries[:, :, WEIGHT] = in_parts(margins[:, :, 0])
        ranks = np.where(margins[:, :, 0] != 0, np.abs(weights) + 0.5, 0)
        return entries.reshape(-1, ENTRY_COLUMNS), self._chooser.choose(entries, ranks, MAX_TOKENS, values)

    def _describe_mail(self, entries: Integers, chosen: Integers, values: Values) -> None:
        """Give the chosen tokens of a mail their texts."""
        if self._mail_parts:
            from streamnb.mail.wording import describe

            places = chosen[chosen != NO_ENTRY]
            places, text = places[np.isin(entries[places, PHRASE], list(self._mail_parts))], values.text
            tokens = [
                (self._mail_parts[phrase], text[start:end])
                for phrase, start, end in entries[places][:, [PHRASE, VALUE_START, VALUE_END]].tolist()
            ]
            texts = [describe(part, token) or f"“{token}” in the {part}" for part, token in tokens]
            entries[places, TEXT_START : TEXT_END + 1] = values.add(texts)


def _word_fields(
    config: Config, sensors: list[SensorSpec], counting: list[str], wording: Wording
) -> list[WordField]:
    mail_parts = {
        part: part.removeprefix(f"{name}.") if isinstance(field, EmailField) else None
        for name, field in config.fields.items()
        for part, each in field.parts(name).items()
        if each.HAS_WORDS
    }
    found = []
    for name, mail_part in mail_parts.items():
        own = [
            each for each in sensors if each.feature.field == name and not isinstance(each.feature, Embedding)
        ]
        if isinstance(own[0].feature, Ngrams):
            phrases = wording.of_text(name, mail_part, is_alone=len(mail_parts) == 1)
        else:
            phrases = wording.of_tokens(name, mail_part)
        found.append(WordField(own, counting, phrases, mail_part))
    return found
