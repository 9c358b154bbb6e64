"""Quality by the size of a tenant, beside that of the shared model alone."""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from streamnb.analysis.evaluate.trial import ReferenceScores
from streamnb.analysis.wording import TextTable, figure, percent
from streamnb.engine.records import Outcome
from streamnb.model.steps import Floats
from streamnb.monitor.metrics.quality import LEAST_PROBABILITY


class TenantGroup(Struct):
    """The scores of the tenants that have so many labels in the file, or of the events with no tenant."""

    size: str
    tenants: int
    examples: int
    accuracy: float
    log_loss: float | None
    shared: ReferenceScores  # of a model without `input.tenant`, on the same examples


class ScoresByTenant:
    """Each tenant's examples, hits, summed log-loss, and examples that have a log-loss."""

    def __init__(self) -> None:
        self.sums: dict[str | None, Floats] = defaultdict(lambda: np.zeros(4))

    def add(self, outcome: Outcome) -> None:
        labelled = outcome.labelled_predictions
        losses = -np.log(np.clip(labelled.label_probabilities, LEAST_PROBABILITY, 1))
        hits = labelled.labels == labelled.predictions
        rows = np.column_stack([np.ones(len(hits)), hits, np.nan_to_num(losses), ~np.isnan(losses)])
        for tenant, row in zip(outcome.labelled_tenants, rows, strict=True):
            self.sums[tenant] += row


def tenant_groups(own: ScoresByTenant, shared: ScoresByTenant) -> list[TenantGroup]:
    """A group for each power of ten, then one for the events with no tenant, and one for all."""
    by_digits: dict[int, list[str | None]] = defaultdict(list)
    for name, sums in own.sums.items():
        if name is not None:
            by_digits[len(str(int(sums[0])))].append(name)
    groups = {
        f"{10 ** (digits - 1):,} to {10**digits - 1:,}": names for digits, names in sorted(by_digits.items())
    }
    if None in own.sums:
        groups["no tenant"] = [None]
    found = []
    for size, names in (groups | {"all": list(own.sums)}).items():
        sums, of_shared = (np.sum([each.sums[name] for name in names], axis=0) for each in (own, shared))
        scores, tenants = _scores(sums), len(names) - (None in names)
        found.append(
            TenantGroup(size, tenants, int(sums[0]), scores.accuracy, scores.log_loss, _scores(of_shared))
        )
    return found


def _scores(sums: Floats) -> ReferenceScores:
    examples, hits, loss, losses = sums.tolist()
    return ReferenceScores(hits / max(examples, 1), loss / losses if losses else np.nan)


def tenant_table(groups: list[TenantGroup]) -> TextTable:
    rows = [
        [
            f"{each.size} labels" if each.size[0].isdigit() else each.size,
            f"{each.tenants:,}",
            f"{each.examples:,}",
            percent(each.accuracy),
            percent(each.shared.accuracy),
            figure(each.log_loss),
            figure(each.shared.log_loss),
        ]
        for each in groups
    ]
    headers = ["size", "tenants", "examples", "accuracy", "shared alone", "log-loss", "shared alone"]
    legend = ["shared alone: the measure before it, for a model that treats all tenants alike."]
    return TextTable(headers, rows, "By tenant size, beside the shared model alone", legend=legend)


def tenant_warnings(groups: list[TenantGroup], key: str | None) -> list[str]:
    has_none = groups and not groups[-1].tenants
    return [f"No labelled event has a tenant under `{key}`, which `input.tenant` names."] if has_none else []
