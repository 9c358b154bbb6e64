"""The arrays that the tenants' kernels work on."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Floats, Integers

# The inputs of a tenant's regression.
SHARED, SHARED_TAILS, BIAS, RESIDUALS, COUNTS = range(INPUTS := 5)
PRIOR_MEANS = (0.0, 0.0, 0.3, 0.5, 0.3)
PRIOR_VARIANCES = (0.1, 0.1, 0.3, 1.0, 0.3)
FIRST_LEAD = -1.5

NO_TENANT = 0  # the number of a record that stands for all events without a tenant. It has no layer
UNKNOWN_TENANT = -1  # in place of the number of a tenant that has no record

MOSTLY, WHOLLY = 1, 2

_Single = Annotated[float, np.float32]
_Small = Annotated[int, np.int32]


class Tenant(KernelRecord):
    """What is known of a tenant, apart from its name and its entries. Members are stored in this order."""

    labels: int  # that it has in the model. A record with none is free
    withheld: int  # of those, from the shared model
    ngram_labels: int  # of those, the ones whose n-grams are in its layer
    last_seen: int  # the count of all labels at its latest
    entries: _Small
    until_review: _Small  # labels
    is_withheld: _Small  # 0, MOSTLY or WHOLLY: its labels are, until its next review
    last_label: _Small  # the class, or -1
    last_foreseen: _Small  # the class that the shared model was last fairly sure of, or -1
    # Sums over its recent labels:
    recent: _Single
    disagreement: _Single  # the shared model's mistakes, less those that it expected
    variance: _Single  # of that sum, by chance
    confirmations: _Single  # labels that the shared model had right, weighed by how common their class is
    traffic: _Single  # its labels among the recent ones of all tenants, as of `last_seen`
    repetition: _Single  # -log of the chance of its present run of one class, all of it foreseen
    # And over all its labels:
    changes: _Single  # of `last_foreseen`, and of `last_label` where the shared model was right
    expected_changes: _Single
    lead: _Single  # the log-odds that the corrected answer is better than the shared one
    weights: Annotated[Floats, (np.float32, INPUTS)]
    covariance: Annotated[Floats, (np.float32, (INPUTS, INPUTS))]


def blank_tenant() -> RecordArray[Tenant]:
    covariance = np.diag(PRIOR_VARIANCES)
    return Tenant.array(
        {
            "last_label": -1,
            "last_foreseen": -1,
            "lead": FIRST_LEAD,
            "weights": PRIOR_MEANS,
            "covariance": covariance,
        }
    )


class Entry(KernelRecord):
    """One tenant's sums for one token and one class."""

    tenant: Annotated[int, np.uint32]  # NO_TENANT in an empty slot
    token: Annotated[int, np.uint32]  # the low bits of its hash
    feature: Annotated[int, np.uint16]
    label: Annotated[int, np.uint16]
    count: _Single  # of examples
    weight: _Single  # the sum of their levels' squares


# The feature of the entries that hold a tenant's totals for each class: of tokens, and of weights.
TOTALS = 2**16 - 1


BACKGROUND_BUCKETS = 2**16


class LayerFeature(KernelRecord):
    """A feature that layers read. Its place is its number in `Bags.spans`."""

    is_ngram: bool
    since: int  # the first epoch whose steps it counts


class Totals(KernelRecord):
    """Counts over all tenants, and their limits."""

    labels: int  # ever learned, with a tenant or without
    withheld: int  # of the examples that are in the model
    usual_disagreement: float
    squares: float  # the sum of each tenant's examples in the shared model, squared; also of former ones
    tenants: int
    entries: int  # of those tenants
    filled_slots: int  # by them, and by the entries of tenants that have left
    newly_withheld: int  # since the model was built or loaded
    most_tenants: int
    most_entries: int
    since: int  # the first epoch whose steps the layers count
    seed: Annotated[int, np.uint64]  # of the slots. It changes no result, and no sender can know it


class Layers(NamedTuple):
    """The state of all tenants."""

    tenants: RecordArray[Tenant]
    entries: RecordArray[Entry]  # an open-addressing table
    # The memory of those two as matrices, whose rows can be prefetched:
    tenant_words: NDArray[np.uint32]
    entry_words: NDArray[np.uint32]
    features: RecordArray[LayerFeature]
    totals: RecordArray[Totals]  # one
    background: Floats  # the labelled events that have had each token, by its hash; and last, their sum


class PlannedStep(KernelRecord):
    """What is decided for a step before the shared model runs it."""

    tenant: int
    teaches: bool  # it learns or unlearns for its tenant
    is_review: bool
    labels_before: int  # its tenant's
    clock: int  # `Totals.labels` after it
    has_judges: bool  # at a review: the shared model speaks for enough others to hold its tenant to
    class_share: float  # its label's share of all examples
    usual_share: float  # the mean of that over all examples


class TenantSteps(NamedTuple):
    """A run of steps as the tenants' kernels take them."""

    actions: Integers
    labels: Integers
    epochs: Integers
    rows: Integers
    marks: Integers  # filled in: what each step learned or unlearned with
    row_marks: Integers  # for the whole batch: what each row was last learned with
    plans: RecordArray[PlannedStep]
