"""The course of the demo: the introduction, the feeding of events, a correction, and the wait at the end."""

from collections.abc import Iterator

from streamnb.demo.correction import INVITATION, correct, leave_events_to_review
from streamnb.demo.datasets import Dataset
from streamnb.demo.feeder import Feeder, ScoredEvent
from streamnb.demo.screen import Screen
from streamnb.monitor.observer import Monitor

SECONDS_ON_A_TERMINAL = 8.0
RECHECK_SECONDS = 0.0005


class DemoRunner:
    """One run of the demo, which joins the feeder to the screen."""

    def __init__(self, dataset: Dataset, per_second: float | None, stay: bool, review: bool) -> None:
        self._dataset, self._stay, self._review = dataset, stay, review
        self._screen = Screen(dataset)
        if per_second is None and self._screen.is_live:
            per_second = len(dataset.events) / SECONDS_ON_A_TERMINAL
        self._per_second = per_second
        self.feeder = Feeder()

    def introduce(self) -> None:
        self._screen.say("streamnb starts empty. Each event is scored first, and then learned.", "bold")
        self._screen.say(f"Data: {self._dataset.credit}")
        self._screen.say(
            "Starting the daemon (the first start compiles its kernels, which takes a while)", "dim"
        )

    def run(self, monitor: Monitor, url: str) -> None:
        """Feed the events and show the results, on a thread of its own. Closing the input ends the daemon."""
        try:
            self._screen.say(f"Status page: {url}")
            if not self._review:
                self._screen.say("Review is off, as others can reach the page: set STREAMNB_HTTP_TOKEN.")
            self._screen.follow(self._counted_batches(monitor), monitor.summary, bool(self._per_second))
            if self._dataset.ends_with_correction:
                self._correct(monitor)
            if self._stay and not self.feeder.daemon_ended.is_set():
                self._screen.say(f"Try your own at {url} and press Ctrl-C to end.", "bold")
                self.feeder.daemon_ended.wait()
            elif not self._stay:
                self._screen.say("To keep the page up, and correct verdicts yourself: streamnb demo --stay")
        finally:
            self.feeder.end_input()

    def _correct(self, monitor: Monitor) -> None:
        engine = monitor.engine
        if engine and not self.feeder.daemon_ended.is_set() and (correction := correct(self.feeder, engine)):
            self._screen.show_correction(correction)
            if self._stay and self._review:
                leave_events_to_review(self.feeder)
                self._screen.say(INVITATION)

    def _counted_batches(self, monitor: Monitor) -> Iterator[list[ScoredEvent]]:
        """Yield each batch once the monitor has counted it, so that the screen's figures agree."""
        scored = 0
        for scored_events in self.feeder.feed(self._dataset.events, self._per_second):
            scored += len(scored_events)
            while monitor.summary().predictions < scored and not self.feeder.daemon_ended.wait(
                RECHECK_SECONDS
            ):
                pass
            yield scored_events
