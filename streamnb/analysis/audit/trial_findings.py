"""What an audit says of the user's own config: to keep it, or the lines to change."""

from collections.abc import Iterator
from typing import Any

from streamnb.analysis.audit.changes import Change
from streamnb.analysis.audit.trials import ConfigRun, Trials, Verdict
from streamnb.analysis.wording import HOW_TO_SHUFFLE, TextTable, count, figure, percent, shorten
from streamnb.config.writing import toml_key

_OBSTACLES = {
    "sorted": f"the file is sorted by label, so no change can be tried on it. {HOW_TO_SHUFFLE}",
    "few_labels": "the start of the file has too few labels to try a change on",
}
_VERDICTS: dict[Verdict, str] = {
    "better": "better",
    "worse": "worse",
    "mixed": "better in one, worse in the other",
    "same": "no clear difference",
    "loses_events": "reads other events",
}


def recommendation(trials: Trials) -> str:
    current, offered = trials.current, trials.offered
    if trials.obstacle:
        return f"Keep your config for now: {_OBSTACLES[trials.obstacle]}."
    if offered is None:
        return (
            f"Keep your config. On this file it is right {current.accuracy:.2%} of the time, and of "
            f"{count(len(trials.tried), 'change')} tried, none did clearly better."
        )
    return (
        f"Change your config: {'; '.join(map(_instruction, _without_removed(offered.changes)))}. "
        f"On this file that takes accuracy from {current.accuracy:.2%} to {offered.run.accuracy:.2%}, "
        f"and log-loss from {current.log_loss:.3f} to {offered.run.log_loss:.3f}."
    )


def trial_table(trials: Trials) -> TextTable:
    rows = [["your config", "", percent(trials.current.accuracy), figure(trials.current.log_loss)]]
    for changes, run, verdict in trials.tried:
        title = ", ".join(shorten(change.title, 48) for change in changes)
        rows.append([title, _VERDICTS[verdict], percent(run.accuracy), figure(run.log_loss)])
    legend = ["A change on top of a better one is judged against that one."] * (trials.offered is not None)
    title = "Your whole model on this file, each event scored and then learned"
    return TextTable(["", "verdict", "accuracy", "log-loss"], rows, title, text_columns=2, legend=legend)


def trials_json(trials: Trials) -> dict[str, Any]:
    offered = trials.offered
    return {
        "keep_config": offered is None,
        "changes": _changes_json(offered.changes) if offered else [],
        "current": _run_json(trials.current),
        "tried": [
            {"changes": _changes_json(changes), "verdict": verdict, **_run_json(run)}
            for changes, run, verdict in trials.tried
        ],
    }


def _run_json(run: ConfigRun) -> dict[str, Any]:
    return {"examples": len(run.labels), "accuracy": run.accuracy, "log_loss": run.log_loss}


def _changes_json(changes: list[Change]) -> list[dict[str, Any]]:
    return [
        {"table": each.table, "set": each.lines, "remove": each.removed} for each in _without_removed(changes)
    ]


def _without_removed(changes: list[Change]) -> Iterator[Change]:
    """The changes, less the lines of fields that another of them removes."""
    gone = tuple(f"{toml_key(name)} = " for change in changes for name in change.removed_fields)
    for change in changes:
        lines = [line for line in change.lines if change.table != "fields" or not line.startswith(gone)]
        if lines or change.removed:
            yield change._replace(lines=lines)


def _instruction(change: Change) -> str:
    if change.removed:
        return f"under [{change.table}], remove {', '.join(map(toml_key, change.removed))}"
    return f"under [{change.table}], set {' and '.join(change.lines)}"
