"""The demo in the terminal: redrawn in place, or as plain lines when the output is not a terminal."""

import textwrap
import time
from collections.abc import Callable, Iterable

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from streamnb.demo.correction import Correction
from streamnb.demo.datasets import Dataset
from streamnb.demo.feeder import ScoredEvent
from streamnb.monitor.logs import printable
from streamnb.monitor.summary import Summary

EXAMPLES_PER_CLASS = 3
PLAIN_PROGRESS_LINES = 5
MAX_PLAIN_LINE_CHARACTERS = 110
REDRAWS_PER_SECOND = 6


class Screen:
    """The demo's terminal display: progress, accuracy, and the latest predictions of each class."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._latest: dict[str, list[ScoredEvent]] = {name: [] for name in dataset.classes}
        self._scored = 0
        self._per_second = 0.0
        self.is_live = self._console.is_interactive

    def say(self, text: str, style: str = "") -> None:
        self._console.print(self._text(text, style), soft_wrap=not self.is_live)

    def follow(
        self, batches: Iterable[list[ScoredEvent]], summary: Callable[[], Summary], paced: bool
    ) -> None:
        started = time.monotonic()
        if self.is_live:
            with Live(
                console=self._console,
                get_renderable=lambda: self._panel(summary(), paced),
                refresh_per_second=REDRAWS_PER_SECOND,
            ):
                for scored_events in batches:
                    self._record(scored_events, time.monotonic() - started)
            return
        lines = 0
        for scored_events in batches:
            self._record(scored_events, time.monotonic() - started)
            if (due := PLAIN_PROGRESS_LINES * self._scored // len(self._dataset.events)) > lines:
                lines = due
                self.say(
                    "; ".join(f"{name} {text}" for name, text in self._figures(summary(), paced).items())
                )
        for scored_event in self._examples():
            self.say(textwrap.shorten(" ".join(_cells(scored_event)), MAX_PLAIN_LINE_CHARACTERS))

    def show_correction(self, correction: Correction) -> None:
        missed, label, before, after = correction
        self.say("A correction changes the next answer.", "bold")
        self.say(f"  A new kind of message: {missed.event['text']}")
        self.say(f"    It is scored {_verdict(missed)}, and a moderator labels it {label}.")
        self.say(f"  The next one like it: {after.event['text']}")
        self.say(f"    It is scored {_verdict(after)}. Without that label: {_verdict(before)}.", "bold")

    def _record(self, scored_events: list[ScoredEvent], elapsed_seconds: float) -> None:
        for scored_event in scored_events:
            label = scored_event.event["label"]
            self._latest[label] = [*self._latest[label], scored_event][-EXAMPLES_PER_CLASS:]
        self._scored += len(scored_events)
        self._per_second = self._scored / elapsed_seconds

    def _examples(self) -> list[ScoredEvent]:
        return [scored_event for scored_events in self._latest.values() for scored_event in scored_events]

    def _figures(self, summary: Summary, paced: bool) -> dict[str, str]:
        accuracy = (
            "-" if summary.accuracy is None else f"{summary.accuracy:.1%} ({summary.describe_baselines()})"
        )
        if summary.accuracy_labels < summary.learned:
            accuracy += f" on the latest {summary.accuracy_labels:,}"
        return {
            "scored": f"{self._scored:,} of {len(self._dataset.events):,}",
            "accuracy": accuracy,
            "throughput": f"{self._per_second:,.0f} a second{' (paced: see --rate)' if paced else ''}",
        }

    def _panel(self, summary: Summary, paced: bool) -> RenderableType:
        figures = Table.grid(Column(style="dim"), Column(style="bold"), padding=(0, 2))
        for name, text in self._figures(summary, paced).items():
            figures.add_row(name, text)
        event_column = Column(no_wrap=True, ratio=1, overflow="crop")
        examples = Table.grid(Column(), Column(), Column(), event_column, padding=(0, 2), expand=True)
        for scored_event in self._examples():
            styles = ("green" if scored_event.is_correct else "red", "bold", "", "dim")
            examples.add_row(*map(self._text, _cells(scored_event), styles))
        progress = ProgressBar(len(self._dataset.events), self._scored, width=60)
        return Group("", progress, "", figures, "", examples, "")

    def _text(self, text: str, style: str) -> Text:
        """Make styled text, with `?` for any character that the terminal's encoding lacks."""
        encoding = self._console.encoding
        return Text(printable(text).encode(encoding, "replace").decode(encoding), style)


def _chance(probability: float) -> str:
    """A verdict's probability, which is never shown as certain.

    >>> _chance(0.9986), _chance(0.99996), _chance(1.0)
    ('99.9%', '>99.9%', '>99.9%')
    """
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _verdict(scored_event: ScoredEvent) -> str:
    return f"{scored_event.prediction} {_chance(scored_event.probability)}"


def _cells(scored_event: ScoredEvent) -> list[str]:
    fields = {name: value for name, value in scored_event.event.items() if name not in ("id", "label")}
    event = fields.get("text") or " ".join(f"{name}={value:g}" for name, value in fields.items())
    return [
        "right:" if scored_event.is_correct else "wrong:",
        scored_event.prediction,
        f"{_chance(scored_event.probability):>6}",
        event,
    ]
