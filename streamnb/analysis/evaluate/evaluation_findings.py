"""An evaluation as tables and as JSON."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from streamnb.analysis.data.example_file import ExampleFile
from streamnb.analysis.data.row_counts import RowCounts
from streamnb.analysis.evaluate.advice import BASELINE_NAMES, advise, misspelt_classes
from streamnb.analysis.evaluate.evaluation import Evaluation
from streamnb.analysis.evaluate.scores import QualityScores
from streamnb.analysis.evaluate.tenants import tenant_table, tenant_warnings
from streamnb.analysis.findings import Findings
from streamnb.analysis.wording import TextTable, count, figure, percent, shorten, shorten_sensor

MAX_TERMINAL_SENSORS = 6
MAX_TERMINAL_CLASSES = 8
MAX_TERMINAL_MATRIX_CLASSES = 6
_MATRIX_COLUMNS = 54  # of a terminal's 80, for the classes' names


def evaluation_json(result: Evaluation) -> dict[str, Any]:
    compare = {
        kind: {"fields": each.fields} | (asdict(each.scores) if each.scores else {"examples": 0})
        for kind, each in result.compare.items()
    }
    return asdict(result.scores) | {
        **_real_apart(result.row_counts),
        "events": result.row_counts.events,
        "repeated_ids": result.row_counts.repeated_ids,
        "rejected": result.row_counts.rejected,
        "label_delay": result.label_delay,
        "baselines": result.baselines,
        "sensors": result.sensors,
        "fusion": result.fusion,
        "thresholds": result.thresholds,
        **({"compare": compare} if compare else {}),
        **({"embedding": result.embedding} if result.embedding else {}),
        **({"tenants": result.tenants} if result.tenants else {}),
        **({"false_positive_rate": result.at_rate.json()} if result.at_rate else {}),
    }


def _real_apart(counts: RowCounts) -> dict[str, Any]:
    real = {"examples": counts.real_labels, "accuracy": counts.real_accuracy()}
    return {"assumed": counts.assumed, "real": real} if counts.assumed else {}


def _assumed_warnings(counts: RowCounts) -> Iterator[str]:
    if counts.assumed:
        accuracy = counts.real_accuracy()
        real = (
            "No label was real."
            if accuracy is None
            else f"On the {count(counts.real_labels, 'real label')} alone, accuracy is {accuracy:.1%}."
        )
        yield f"These figures take {count(counts.assumed, 'assumed label')} for true. {real}"


def evaluation_findings(result: Evaluation, example_file: ExampleFile) -> Findings:
    scores = result.scores
    when = f"with its label {count(result.label_delay, 'row')} late" if result.label_delay else "then learned"
    tables = [
        overview_table(result),
        class_table(scores, MAX_TERMINAL_CLASSES),
        _confusion_table(scores, "Confusion matrix"),
        sensor_table(result, MAX_TERMINAL_SENSORS),
    ]
    if result.tenants:
        tables.insert(1, tenant_table(result.tenants))
    if result.compare:
        tables.append(comparison_table(result))
        tables += [
            _confusion_table(each.scores, f"Confusion matrix: {kind.title()}")
            for kind, each in result.compare.items()
            if each.scores
        ]
    if result.at_rate:
        tables.append(result.at_rate.table(MAX_TERMINAL_CLASSES))
    return Findings(
        headline=f"{count(scores.examples, 'example')} of {count(len(scores.classes), 'class', 'classes')}, "
        f"each scored first, {when}.",
        notes=[*example_file.notes, *_notes(result)],
        warnings=[
            *example_file.warnings,
            *result.row_counts.warnings(),
            *_assumed_warnings(result.row_counts),
            *misspelt_classes(result),
            *tenant_warnings(result.tenants, result.config.input.tenant),
            *(result.at_rate.warnings() if result.at_rate else ()),
        ],
        tables=tables,
        advice=list(advise(result)),
        setting=result.at_rate.setting() if result.at_rate else None,
    )


_MEASURES = ("accuracy", "F1", "ROC AUC", "log-loss", "Brier", "calibration")


def overview_table(result: Evaluation) -> TextTable:
    rows = [[f"{name} fusion", *_measures(scores)] for name, scores in result.fusion.items()]
    if result.embedding:
        rows.insert(1, ["without embed", *_measures(result.embedding.without)])
    rows += [
        [BASELINE_NAMES[name], percent(reference.accuracy), "-", "-", figure(reference.log_loss), "-", "-"]
        for name, reference in result.baselines.items()
    ]
    return TextTable(["", *_MEASURES], rows)


def comparison_table(result: Evaluation) -> TextTable:
    rows = [
        [
            kind.title(),
            str(len(each.fields)),
            *(_measures(each.scores) if each.scores else ["-"] * len(_MEASURES)),
        ]
        for kind, each in result.compare.items()
    ]
    return TextTable(
        ["", "fields", *_MEASURES], rows, "One kind of model at a time, untempered, on the fields it can read"
    )


def class_table(scores: QualityScores, most: int) -> TextTable:
    classes = list(scores.classes.items())
    rows = [
        [
            shorten(name),
            f"{each.examples:,}",
            *(percent(share, 1) for share in (each.precision, each.recall, each.f1)),
        ]
        for name, each in map(classes.__getitem__, commonest(scores, most))
    ]
    title = "By class" + _part(len(rows), len(classes), "commonest")
    return TextTable(["label", "examples", "precision", "recall", "F1"], rows, title)


def _confusion_table(scores: QualityScores, title: str) -> TextTable:
    names, shown = list(scores.classes), commonest(scores, MAX_TERMINAL_MATRIX_CLASSES)
    rows = [
        [shorten(names[label], 16), *(f"{scores.confusion[label][at]:,}" for at in shown)] for label in shown
    ]
    headers = ["label ↓ predicted →", *(shorten(names[at], _MATRIX_COLUMNS // len(shown)) for at in shown)]
    return TextTable(
        headers, rows, title + _part(len(shown), len(names), "commonest"), legend=unpredicted_note(scores)
    )


def unpredicted_note(scores: QualityScores) -> list[str]:
    """Why a confusion matrix adds up to less than the examples."""
    number = sum(scores.unpredicted)
    return [f"Not shown: {count(number, 'example')} with no prediction, as no class was known yet."] * (
        number > 0
    )


def commonest(scores: QualityScores, most: int) -> list[int]:
    sizes = [each.examples for each in scores.classes.values()]
    return sorted(range(len(sizes)), key=lambda index: -sizes[index])[:most]


def sensor_table(result: Evaluation, most: int) -> TextTable:
    ranked = sorted(result.sensors.items(), key=lambda item: -item[1].accuracy)[:most]
    rows = [
        [shorten_sensor(name), percent(reference.accuracy), figure(reference.log_loss)]
        for name, reference in ranked
    ]
    title = "Each sensor alone, untempered" + _part(len(rows), len(result.sensors), "best")
    return TextTable(["sensor", "accuracy", "log-loss"], rows, title)


def _part(shown: int, total: int, which: str) -> str:
    return f" (the {which} {shown} of {total:,}; --json has all)" if shown < total else ""


def _measures(scores: QualityScores) -> list[str]:
    others = (scores.f1, scores.roc_auc, scores.log_loss, scores.brier_score, scores.calibration_error)
    return [percent(scores.accuracy), *map(figure, others)]


def _notes(result: Evaluation) -> Iterator[str]:
    if first := result.scores.first_examples:
        yield (
            "The classes are not declared, so a class's first example counts against accuracy but is left "
            f"out of the probability scores ({count(first, 'example')} whose class was not yet known)."
        )
    if first > len(result.scores.classes):  # the labels came late
        yield "Declare [model] classes in a config to have those examples scored too."
    if result.reference_examples < result.scores.examples:
        yield (
            f"ROC AUC, the baselines and the sensors cover {result.reference_examples:,} examples: "
            "the other labels came too long after their events."
        )
