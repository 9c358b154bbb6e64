"""What the model is asked to do with a batch, and what it answers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# For each configured field, one value a row, as `FieldType.read_column` gives them. None is a missing value.
Columns = Mapping[str, Sequence[Any]]

# A step's action is a sum of these. SCORE with LEARN scores first.
SCORE = 1
LEARN = 2
UNLEARN = 4
PROMPT = 8  # with LEARN: the label came before any later event did
CHANGED = 16  # with both steps of a changed label: an UNLEARN, and then a LEARN of the same row
COUNTS_ONLY = 32  # with LEARN or UNLEARN: the label is no test of the model, so fusion learns nothing from it
UNBOUNDED = 64  # with LEARN or UNLEARN: all its tokens count, as they did before there was a bound
REPLAYED = 128  # with LEARN: the row's residual is given, since another model has learned it first
FORMER_TOKENS = 256  # its texts are tokenised as counting versions 1 and 2 did
WITHHELD = 512  # with LEARN or UNLEARN, from the tenants to fusion: no shared sensor counts the example

# An example's residual is its error, from 0 to 1, as a whole number of these parts. It is stored so.
RESIDUAL_PARTS = 2**16 - 1
UNKNOWN_RESIDUAL = -1
MARK_SHIFT = 16  # above its bits, a residual has the example's mark: see tenants/marks.py

STATUSES = ("ok", "warming_up", "no_evidence", "unsure")
OK, WARMING_UP, NO_EVIDENCE, UNSURE = range(4)


class Steps(NamedTuple):
    """What to do with a batch's rows, in order: score, learn or unlearn. A row may serve many steps."""

    rows: Integers
    actions: Integers
    labels: Integers  # an index into `Model.classes`; ignored by a step that only scores
    epochs: Integers  # a step that learns or unlearns skips the counts that were started after its epoch


class SliceSteps(NamedTuple):
    """Steps as kernels take them, after the columns have been gathered so that step i reads row i."""

    actions: Integers
    labels: Integers
    epochs: Integers
    rows: Integers  # of the batch
    residuals: Integers  # filled in: what each step learned or unlearned with
    row_residuals: Integers  # for the whole batch: what each row was last learned with


class Opinions(NamedTuple):
    """The inputs to Γ_opt for each scored step: the prior, and each sensor's posterior."""

    prior: Floats  # scored × classes
    sensors: Floats  # scored × sensors × classes, NaN for a sensor that had nothing to say


class JsonLists(Sequence[list[dict[str, Any]]]):
    """A list of entries for each event, held as JSON and decoded when it is asked for."""

    def __init__(self) -> None:
        self.encoded: list[bytes] = []

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, index: Any) -> Any:
        found = self.encoded[index]
        return list(map(json.loads, found)) if isinstance(found, list) else json.loads(found)

    def __iter__(self) -> Iterator[list[dict[str, Any]]]:
        return map(json.loads, self.encoded)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class Explanations(NamedTuple):
    """For each scored step, the words that weighed most, and the reasons that add up to its answer."""

    tokens: JsonLists
    reasons: JsonLists


class Scores(NamedTuple):
    """The model's answers, a row for each step that scored. An inactive class is NaN throughout."""

    probabilities: Floats  # scored × classes
    statuses: Integers  # an index into STATUSES
    learned: Integers  # examples in the model that scored the row
    sensor_loss_sums: Floats  # for each sensor, its own log-loss on the rows learned, just before they were
    sensor_loss_counts: Floats
    fused: Opinions | None = None  # on request: Γ_opt of these is `probabilities`
    raw: Opinions | None = None  # on request: the untempered sensors and the observed class shares
    tokens: JsonLists | None = None  # on request: the words that weighed most
    residuals: Integers | None = None  # for every step, scored or not: what it learned or unlearned with
    reasons: JsonLists | None = None  # with `tokens`


class TenantSizes(NamedTuple):
    """What the monitor reports of the tenants."""

    tenants: int  # that have labels, against `limits.tenants`
    withheld_tenants: int  # whose labels the shared model is not counting
    size_bytes: int
    most_bytes: int  # at which the idlest are evicted
    evicted: dict[str, int]  # by limit, since this model was built or loaded
    withheld_labels: int  # likewise
    labels: int  # with a tenant or without, since the model has had `input.tenant`


class ModelSizes(NamedTuple):
    """What the monitor reports of a model."""

    classes: int
    learned: int
    table_bytes: int  # against `limits.model_bytes`
    vocabulary: dict[str, int]  # by sensor, against `limits.vocabulary`
    evicted_tokens: dict[str, int]  # by sensor, since this model was built or loaded
    weights: dict[str, float]  # by sensor; 1 under plain fusion
    tenants: TenantSizes | None = None  # with `input.tenant`
