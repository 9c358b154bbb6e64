"""The HTML reports: one file each, with no script and no request. Jinja escapes all text from the data."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from streamnb.analysis.audit import audit_findings
from streamnb.analysis.audit.audit import Audit
from streamnb.analysis.audit.pairs import Pair
from streamnb.analysis.audit.trial_findings import trial_table
from streamnb.analysis.evaluate import evaluation_findings
from streamnb.analysis.evaluate.evaluation import Evaluation, Words
from streamnb.analysis.evaluate.scores import THRESHOLDS, QualityScores
from streamnb.analysis.evaluate.tenants import tenant_table
from streamnb.analysis.findings import Findings
from streamnb.analysis.report.charts import (
    COLOURS,
    GREY,
    Axis,
    HeatMap,
    Line,
    LineChart,
    heat_map,
    round_ticks,
    shade,
)
from streamnb.analysis.report.glossary import SENSOR_KINDS, TERMS, used_in
from streamnb.analysis.wording import TextTable, figure, one_line, percent, shorten, shorten_sensor
from streamnb.fields.email import EmailField
from streamnb.mail.wording import describe

MAX_CLASS_ROWS = 100
MAX_MATRIX_CLASSES = 12
MAX_SENSOR_ROWS = 40
MAX_PAIR_ROWS = 16
MAX_PAIRS_DRAWN = 8
# A ratio or a share from fewer events than this is noise, and is not drawn.
LEAST_CELL_EVENTS = 5
LEAST_BIN_EXAMPLES = 10

_SHARES = Axis("", [0, 0.2, 0.4, 0.6, 0.8, 1], "{:.0%}".format)
# A quoted name is the user's own, and stays as it is.
_QUOTED_OR_CODE = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)|`([^`]+)`|(?<!\S)(--[a-z][a-z-]+)""")


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("streamnb.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
    )
    environment.filters |= {
        "percent": percent,
        "figure": figure,
        "shorten": shorten,
        "shorten_sensor": shorten_sensor,
        "prose": _prose,
    }
    environment.filters["used_in"] = lambda terms, page: used_in(terms, page.striptags())
    return environment.get_template(template).render(values, terms=TERMS, sensor_kinds=SENSOR_KINDS)


def _prose(sentence: str) -> Markup:
    """A sentence of the terminal's as HTML, with its flags and what it has in backticks as code.

    >>> print(_prose("Try `a<b` or --json on '`c`'."))
    Try <code>a&lt;b</code> or <code>--json</code> on &#39;`c`&#39;.
    """
    text, html, end = one_line(sentence), Markup(), 0
    for found in _QUOTED_OR_CODE.finditer(text):
        if code := found[1] or found[2]:
            html += Markup("{}<code>{}</code>").format(text[end : found.start()], code)
            end = found.end()
    return html + text[end:]


class _ConfusionMatrix(NamedTuple):
    """A confusion matrix of the commonest classes, ready for the template."""

    title: str
    names: list[str]
    rows: list[list[tuple[int, float]]]  # each cell's count, and its share of the row
    classes: int


def evaluation_report(path: str, result: Evaluation, findings: Findings) -> str:
    scores = result.scores
    names = list(scores.classes)
    # The rarer of two classes is the one that people act on, so it comes first.
    shown = [names[index] for index in reversed(evaluation_findings.commonest(scores, len(COLOURS)))]
    by_size = [names[index] for index in evaluation_findings.commonest(scores, MAX_CLASS_ROWS)]
    compared = [_matrix(kind.title(), each.scores) for kind, each in result.compare.items() if each.scores]
    return render(
        "evaluate.html",
        name=_file_name(path),
        findings=findings,
        scores=scores,
        baseline=max(reference.accuracy for reference in result.baselines.values()),
        tenants=tenant_table(result.tenants) if result.tenants else None,
        overview=evaluation_findings.overview_table(result),
        classes=evaluation_findings.class_table(scores, MAX_CLASS_ROWS),
        sensors=evaluation_findings.sensor_table(result, MAX_SENSOR_ROWS),
        comparison=evaluation_findings.comparison_table(result) if result.compare else None,
        learning=_learning_curve(result),
        reliability=_reliability_diagram(result),
        false_positives=_false_positive_chart(result, shown),
        at_rate=result.at_rate.table(MAX_CLASS_ROWS) if result.at_rate else None,
        thresholds=[
            _threshold_table(result, name) for name in (by_size[::-1] if len(names) == 2 else by_size)
        ],
        matrices=[_matrix(f"{name.title()} fusion", each) for name, each in result.fusion.items()],
        unpredicted=evaluation_findings.unpredicted_note(scores),
        compared=compared,
        words={
            field: {name: words[name] for name in reversed(shown) if words.get(name)}
            for field, words in _in_plain_words(result).items()
        },
    )


def _in_plain_words(result: Evaluation) -> Words:
    """The telling words, with a mail's tokens worded as its reasons are."""
    mail_parts = {
        part: part.removeprefix(f"{name}.")
        for name, field in result.config.fields.items()
        if isinstance(field, EmailField)
        for part in field.parts(name)
    }
    return {
        field: {
            name: [(describe(mail_parts.get(field, ""), word) or word, weight) for word, weight in words]
            for name, words in by_class.items()
        }
        for field, by_class in result.words.items()
    }


def _file_name(path: str) -> str:
    return "standard input" if path == "-" else Path(path).name.encode(errors="replace").decode()


def _learning_curve(result: Evaluation) -> LineChart:
    ends, accuracies = result.curve
    model, majority, last_label = accuracies.T
    lines = [
        Line("streamnb", ends, model, COLOURS[0]),
        Line("commonest class", ends, majority, GREY, is_reference=True),
        Line("last label", ends, last_label, COLOURS[1], is_reference=True),
    ]
    x = Axis("examples", round_ticks(0, int(ends[-1]), 1), "{:,.0f}".format)
    y = Axis(
        "accuracy", round_ticks(float(accuracies.min()), float(accuracies.max()), 0.01), _SHARES.format_tick
    )
    return LineChart("Learning curve", x, y, lines)


def _reliability_diagram(result: Evaluation) -> LineChart:
    lines = []
    for (name, scores), colour in zip(result.fusion.items(), COLOURS, strict=False):
        bins = [each for each in scores.calibration if each.examples >= LEAST_BIN_EXAMPLES]
        radii = [round(1.5 + 6 * math.sqrt(each.examples / scores.examples), 1) for each in bins]
        stated, right = [each.probability for each in bins], [each.accuracy for each in bins]
        lines.append(Line(f"{name} fusion", stated, right, colour, dots=radii))
    lines.append(Line("perfect", [0, 1], [0, 1], GREY, is_reference=True))
    x, y = (
        _SHARES._replace(title="probability of the prediction"),
        _SHARES._replace(title="how often it was right"),
    )
    return LineChart("Can the probabilities be trusted?", x, y, lines)


def _false_positive_chart(result: Evaluation, names: list[str]) -> LineChart:
    steps = range(len(THRESHOLDS))
    rates = {name: [row.false_positive_rate for row in result.ok_thresholds[name]] for name in names}
    lines = [
        Line(f"wrongly called {shorten(name, 24)}", steps, rates[name], colour, dots=[2.5] * len(steps))
        for name, colour in zip(names, COLOURS, strict=False)
    ]
    highest = float(np.nan_to_num(list(rates.values())).max())
    x = Axis("threshold", steps, lambda step: f"{THRESHOLDS[int(step)]:g}")
    y = Axis(
        "false-positive rate",
        round_ticks(0, highest, 1e-4),
        lambda rate: f"{100 * rate:.3g}%",
    )
    return LineChart("False positives against threshold", x, y, lines)


def _threshold_table(result: Evaluation, name: str) -> TextTable:
    rates = [row.false_positive_rate for row in result.ok_thresholds[name] if row.false_positives]
    decimals = max(math.ceil(-math.log10(min(rates, default=1))) - 1, 1)  # two digits of the smallest
    rows = [
        [
            f"{row.threshold:g}",
            f"{row.false_positives:,}",
            percent(row.false_positive_rate, decimals),
            percent(row.precision, 1),
            percent(row.recall, 1),
        ]
        for row in result.ok_thresholds[name]
    ]
    headers = ["threshold", "false positives", "their rate", "precision", "recall"]
    return TextTable(headers, rows, f"Acting on “{shorten(name)}”")


def _matrix(title: str, scores: QualityScores) -> _ConfusionMatrix:
    names, shown = list(scores.classes), evaluation_findings.commonest(scores, MAX_MATRIX_CLASSES)
    counts = (scores.confusion[label] for label in shown)
    rows = [[(row[called], row[called] / max(sum(row), 1)) for called in shown] for row in counts]
    return _ConfusionMatrix(title, [names[index] for index in shown], rows, len(names))


_VERDICTS = {
    "none": "no dependence",
    "equal": "equal dependence",
    "unequal": "unequal dependence",
    "redundant": "redundant",
}


class _PairFigure(NamedTuple):
    """One pair's section of the audit report: its verdict, advice and heat maps."""

    pair: Pair
    verdict: str
    advice: str
    maps: list[HeatMap]


def audit_report(path: str, result: Audit, findings: Findings) -> str:
    drawn = audit_findings.headline_pairs(result)[:MAX_PAIRS_DRAWN]
    return render(
        "audit.html",
        name=_file_name(path),
        findings=findings,
        pairs=result.pairs,
        trials=None if result.trials.obstacle else trial_table(result.trials),
        current=result.trials.current,
        table=audit_findings.pair_table(result, MAX_PAIR_ROWS),
        drawings=[
            _PairFigure(
                pair, _VERDICTS[audit_findings.verdict(pair)], audit_findings.describe(pair), _maps(pair)
            )
            for pair in drawn
        ],
        scale=[
            (label, shade(factor))
            for label, factor in (("¼", 0.25), ("½", 0.5), ("1", 1), ("2", 2), ("4", 4))
        ],
        no_data=shade(math.nan),
    )


def _maps(pair: Pair) -> list[HeatMap]:
    found, name = pair.worst, shorten(pair.worst_class, 20)
    ratio = np.where((found.counts >= LEAST_CELL_EVENTS) | found.changed, found.ratio, math.nan)
    widths, heights = (np.full(bins, 1 / bins) for bins in ratio.shape)
    return [
        heat_map(f"J, inside “{name}”", found.j.density, found.j.first_widths, found.j.second_widths),
        heat_map("J, outside it", found.j_bar.density, found.j_bar.first_widths, found.j_bar.second_widths),
        heat_map("Their ratio", ratio, widths, heights, found.changed),
    ]
