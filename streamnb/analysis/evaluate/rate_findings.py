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
from streamnb.config.writing import toml_value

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
        return f"thresholds = {self._thresholds(self._held)}" if self._held else None

    def _thresholds(self, points: dict[str, OperatingPoint]) -> str:
        old = self._config.output.thresholds
        kept = {name: least for name, least in old.items() if by_class(points, name) is None}
        return toml_value(kept | {name: point.threshold for name, point in points.items()})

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
            f"To hold false positives to {self._spelt_rate} on this file, put this under [output] {place}:",
            line,
            list(self._remarks()),
        )

    def table(self, most: int) -> TextTable:
        names = list(dict.fromkeys([*self._acted_on, *self._classes]))
        rows = [[shorten(name, 24), *_cells(self._classes[name])] for name in names[:most]]
        part = f" ({most} of {len(names):,}; --json has all)" if most < len(names) else ""
        interval = f"{CONFIDENCE:.0%} interval"
        return TextTable(
            ["class", "threshold", "false positives", "rate", interval, "recall", "cautious"],
            rows,
            f"Each class at a false-positive rate of {self._spelt_rate}{part}",
            legend=[
                "A false positive is an example of another class that gets this one, with the status ok.",
                "Examples scored while the model was warming up are left out.",
                "cautious: the threshold whose whole interval is within the rate, if the file can show one.",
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
                f"{some([name])} then has {count(point.false_positives, 'false positive')} in "
                f"{count(each.negatives, 'negative')}, a rate of {_span(point)} ({CONFIDENCE:.0%} interval), "
                f"and a recall of {percent(point.recall, 1)}."
            )
        if any(point.interval[1] > self._rate for point in self._held.values()):
            yield f"On new events that line may miss {self._spelt_rate}. {self._caution()}"
        yield "Under its threshold a prediction is unsure. The table has a threshold for each class."

    def _caution(self) -> str:
        points = {name: point for name in self._held if (point := self._classes[name].cautious)}
        if lacking := [name for name in self._held if name not in points]:
            return f"This file cannot show a threshold for {some(lacking)} that is likely to hold it."
        recalls = sorted(point.recall for point in points.values())
        recall = " to ".join(dict.fromkeys(percent(each, 1) for each in (recalls[0], recalls[-1])))
        cautious = self._thresholds(points)
        return f"If the rate is a promise, take the cautious {cautious}: the recall is then {recall}."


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
        return ["none holds" if each.negatives else "-", *["-"] * 5]
    return [
        str(each.point.threshold),
        f"{each.point.false_positives:,} of {each.negatives:,}",
        small_percent(each.point.false_positive_rate),
        _span(each.point),
        percent(each.point.recall, 1),
        str(each.cautious.threshold) if each.cautious else "-",
    ]


def _span(point: OperatingPoint) -> str:
    return " to ".join(map(small_percent, point.interval))
