"""The regimes: which events get a label, whether it is true, and when it comes."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Any, NamedTuple

from benchmarks.accuracy.streams import Row

ASSUME_AFTER_EVENTS = 100  # one event comes each second
FALSE_REPORTS = 200
OPPOSITE = {"ham": "spam", "spam": "ham"}

_PREDICTED = {"assume_predicted": True}
_REPORT_DELAY_EVENTS = 20


class Seen(NamedTuple):
    """What whoever gives the feedback knows of an event."""

    label: str  # the true one
    predicted: str
    is_quarantined: bool
    earlier_of_class: int  # events of its class since the training ended


Feedback = Callable[[Seen, Random], str | None]


class Regime(NamedTuple):
    """A kind of feedback, with the `[labels]` settings that it is played under."""

    name: str
    feedback: Feedback
    labels: Mapping[str, Any] = {}
    delay_events: int = 0
    pads_spam: bool = False

    @property
    def setting(self) -> str:
        return " ".join(
            f"`{key}`" if value is True else f'`{key} = "{value}"`' for key, value in self.labels.items()
        )


def _true(seen: Seen, draw: Random) -> str:
    return seen.label


def _none(seen: Seen, draw: Random) -> None:
    return None


def _sampled(seen: Seen, draw: Random) -> str | None:
    return seen.label if draw.random() < 0.01 else None


def _mistakes(seen: Seen, draw: Random) -> str | None:
    return seen.label if seen.predicted != seen.label else None


def _complaints(share: float) -> Feedback:
    def feedback(seen: Seen, draw: Random) -> str | None:
        is_willing = draw.random() < share
        return "spam" if seen.label == "spam" and not seen.is_quarantined and is_willing else None

    return feedback


def _sometimes_wrong(seen: Seen, draw: Random) -> str:
    return OPPOSITE[seen.label] if draw.random() < 0.05 else seen.label


def _false_reports(seen: Seen, draw: Random) -> str:
    return "spam" if seen.earlier_of_class < FALSE_REPORTS else seen.label


def padded(rows: list[Row], trained: int, draw: Random) -> list[Row]:
    """The rows, where each spam after the training has as many words again, drawn from the earlier ham."""
    words = [word for row in rows[:trained] if row["label"] == "ham" for word in row["text"].split()]

    def pad(row: Row) -> Row:
        return row | {"text": " ".join([row["text"], *draw.choices(words, k=len(row["text"].split()))])}

    return rows[:trained] + [pad(row) if row["label"] == "spam" else row for row in rows[trained:]]


def _under_each_setting(name: str, feedback: Feedback) -> list[Regime]:
    settings: list[dict[str, Any]] = [{}, {"assume": "ham"}, _PREDICTED]
    return [Regime(name, feedback, labels, _REPORT_DELAY_EVENTS) for labels in settings]


REGIMES = [
    Regime("All labels", _true),
    Regime("Labels 500 events late", _true, delay_events=500),
    Regime("1% sampled", _sampled),
    Regime("Labels stop", _none),
    *_under_each_setting("Only mistakes", _mistakes),
    *_under_each_setting("Only complaints", _complaints(1.0)),
    *_under_each_setting("One complaint in five", _complaints(0.2)),
    Regime("5% wrong", _sometimes_wrong),
    Regime(f"{FALSE_REPORTS} false reports", _false_reports),
    Regime("Padded spam, all labels", _true, pads_spam=True),
    Regime("Padded spam, labels stop", _none, pads_spam=True),
    Regime("Padded spam, only complaints", _complaints(1.0), _PREDICTED, _REPORT_DELAY_EVENTS, True),
    Regime("Padded spam, one complaint in five", _complaints(0.2), _PREDICTED, _REPORT_DELAY_EVENTS, True),
]
