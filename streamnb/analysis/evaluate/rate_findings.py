"""What `--false-positive-rate` tells the user: the config line, and how far the file bears it out."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, fields

from streamnb.analysis.evaluate.operating_points import (
    CONFIDENCE,
    ClassRate,
    OperatingPoint,
    negatives_needed,
)
from streamnb.analysis.findings import Setting
from streamnb.analysis.wording import TextTable, count, percent, shorten, small_percent, some
from streamnb.class_names import by_class, class_key
from streamnb.config import Config
from streamnb.config.writing import toml_line

MAX_CLASSES_DESCRIBED = 3
_POSITIVE_NAMES = {"spam", "junk", "fraud", "true", "yes", "1"}


class RateFindings:
    """The thresholds that hold one false-positive rate, as sentences, a table and JSON."""

    def __init__(self, rate: float, classes: dict[str, ClassRate], config: Config) -> None:
        self._rate, self._classes, self._config = rate, classes, config
        self._spelt_rate = f"{100 * rate:.6g}%"
        self._acted_on = _acted_on(classes, config)
        self._held = {
            name: point for name in self._acted_on if classes[name].holds and (point := classes[name].point)
        }

    def line(self) -> str | None:
        """The line for `[output]`. It keeps the thresholds that the config has for other classes."""
        old = self._config.output.thresholds
        kept = {name: least for name, least in old.items() if by_class(self._held, name) is None}
        new = {name: point.threshold for name, point in self._held.items()}
        return toml_line("thresholds", kept | new) if new else None

    def json(self) -> dict[str, Any]:
        no_point = dict.fromkeys(field.name for field in fields(OperatingPoint))
        return {
            "rate": self._rate,
            "config_line": self.line(),
            "confidence": CONFIDENCE,
            "negatives_needed": negatives_needed(self._rate),
            "classes": {
                name: {"negatives": each.negatives, "holds": each.holds}
                | (asdict(each.point) if each.point else no_point)
                | {"cautious": each.cautious}
                for name, each in self._classes.items()
            },
        }

    def setting(self) -> Setting | None:
        if (line := self.line()) is None:
            return None
        place = "in place of its thresholds" if self._config.output.thresholds else "in your config"
        return Setting(
            f"To hold false positives to {self._spelt_rate}, put this under [output] {place}:",
            line,
            list(self._remarks()),
        )

    def table(self, most: int) -> TextTable:
        names = list(dict.fromkeys([*self._acted_on, *self._classes]))
        rows = [[shorten(name, 24), *_cells(self._classes[name])] for name in names[:most]]
        part = f" ({most} of {len(names):,}; --json has all)" if most < len(names) else ""
        return TextTable(
            ["class", "threshold", "false positives", "rate", f"{CONFIDENCE:.0%} interval", "recall"],
            rows,
            f"Each class at a false-positive rate of {self._spelt_rate}{part}",
            legend=[
                "A false positive is an example of another class that gets this one, with the status ok.",
                "Examples scored while the model was warming up are left out.",
            ],
        )

    def warnings(self) -> Iterator[str]:
        needed = negatives_needed(self._rate)
        few = [name for name in self._acted_on if self._classes[name].negatives < needed]
        if few:
            most = max(self._classes[name].negatives for name in few)
            yield (
                f"The file has too few negatives to show a false-positive rate of {self._spelt_rate} for "
                f"{some(few)}: that needs at least {needed:,} examples of other classes, scored after the "
                f"model has warmed up, and it has {'at most ' * (len(few) > 1)}{most:,}."
            )
        if unheld := [
            name for name in self._acted_on if self._classes[name].negatives and name not in self._held
        ]:
            is_plain = self._config.model.fusion == "plain"
            yield (
                f"No threshold holds {self._spelt_rate} for {some(unheld)}: too many false positives have a "
                "probability of 1. "
                + ('Set [model] fusion = "tempered".' if is_plain else "Look for wrong labels.")
            )
        if self._held and self._config.labels.assume_predicted:
            yield "Under `assume_predicted` a threshold changes what is learned: set it, and evaluate again."

    def _remarks(self) -> Iterator[str]:
        for name, point in self._held.items() if len(self._held) <= MAX_CLASSES_DESCRIBED else ():
            each = self._classes[name]
            yield (
                f"On this file {some([name])} then has {count(point.false_positives, 'false positive')} in "
                f"{count(each.negatives, 'negative')}, and a recall of {percent(point.recall, 1)}. On more "
                f"events like these, expect a rate of {_span(point)} ({CONFIDENCE:.0%} interval)."
            )
            if each.cautious and each.cautious != point:
                yield (
                    f"To keep that whole interval within {self._spelt_rate}, use {each.cautious.threshold} "
                    f"instead: the recall is then {percent(each.cautious.recall, 1)}."
                )
        yield "Under its threshold a prediction is unsure. The table has a threshold for each class."


def _acted_on(classes: dict[str, ClassRate], config: Config) -> list[str]:
    """The classes that the config has a threshold or a route for; or else the positive one of two, or all."""
    named = dict.fromkeys([*config.output.thresholds, *config.output.routes.get("class", ())], True)
    if chosen := [name for name in classes if by_class(named, name)]:
        return chosen
    if len(classes) != 2:
        return list(classes)
    return [max(classes, key=lambda name: (class_key(name) in _POSITIVE_NAMES, classes[name].negatives))]


def _cells(each: ClassRate) -> list[str]:
    if not (each.holds and each.point):
        return ["none holds" if each.negatives else "-", "-", "-", "-", "-"]
    return [
        str(each.point.threshold),
        f"{each.point.false_positives:,} of {each.negatives:,}",
        small_percent(each.point.false_positive_rate),
        _span(each.point),
        percent(each.point.recall, 1),
    ]


def _span(point: OperatingPoint) -> str:
    return " to ".join(map(small_percent, point.interval))
