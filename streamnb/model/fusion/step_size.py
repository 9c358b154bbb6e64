"""Step-size control: which labels stacking learns from, their sample weights, and the process noise."""

import math

from streamnb.model.fusion.buffers import ClassCounts, StepBuffers
from streamnb.model.jit import inlined
from streamnb.model.records import KernelRecord, RecordArray

# Process noise keeps the weights moving for ever, and is higher while the sensors themselves still change.
_LASTING_NOISE = 2e-6
_EARLY_NOISE, _EARLY_EXAMPLES = 0.15, 100

# It rises when about the last hundred labels are four deviations from what the model expected.
_ERROR_RATE = 0.01
_ALARM_DEVIATIONS = 4.0
_ALARM_NOISE = 5e-5  # for each squared deviation beyond that; more would overreact when labels are late
_LEAST_VARIANCE = 1e-7  # so that a flawless stream raises no alarm over nothing

# A run of one label that chance gives once in e⁴⁰ tries comes from sorting, and would only add a bias.
_MAX_RUN_SURPRISE = 40.0
_LEAST_RUNS = 2

# A burst of surprising labels is more often one mistake repeated than a real change. So each label's
# log-loss is paid from a budget, which refills at a multiple of the mean loss. A lasting change raises that.
_LOSS_BUDGET = 12.0
_REFILL = 2.5
_MEAN_LOSS_LABELS = 1000
_MAX_MEAN_LOSS = 4.0

# A lone surprise may be a wrong label, so it raises its own log-odds by little. One that follows others may
# raise them by more, in step with the budget that those have spent.
_LONE_GAIN = 3.5
_GAIN_PER_SPENT_LOSS = 3.0

# A changed label must also cancel the old one's step, so it is learned as if its log-odds were this much
# lower. Changes in bulk get no margin: they are of old labels, whose steps later ones have overridden.
_CHANGE_MARGIN = 6.0
_CHANGE_RATE = 0.1

_WITHDRAWAL_RATE = 0.04  # of the means over withdrawn labels
_RESET_RATE = 0.2


class StepSizeControl(KernelRecord):
    """Running statistics of recent labels. They are stored in this order."""

    last_label: int
    run_surprise: float  # −log of the chance of the present run of that label
    error: float  # the mean of the label's expected probability, less its actual one
    squared_error: float
    spent_loss: float  # of the budget
    mean_loss: float
    changed_share: float
    # Means over withdrawn labels: what the counts add to such a label's probability, and the weights on top.
    counts_support: float
    weights_support: float


@inlined
def is_in_sorted_run(control: StepSizeControl, counts: ClassCounts, label: int, learned: int) -> bool:
    """Track the label, and say whether its run is too long for chance, or is its class's first.

    No sensor could have predicted a class's first run.
    """
    if label == control.last_label:
        control.run_surprise += math.log((learned + 1) / (counts.examples + 1))
    else:
        control.last_label, control.run_surprise = label, 0.0
        counts.runs += 1
    return _is_sorted(control, counts)


@inlined
def is_first_run(counts: ClassCounts) -> bool:
    return bool(counts.runs < _LEAST_RUNS)


@inlined
def _is_sorted(control: StepSizeControl, counts: ClassCounts) -> bool:
    return bool(is_first_run(counts) or control.run_surprise > _MAX_RUN_SURPRISE)


@inlined
def was_in_sorted_run(control: StepSizeControl, classes: RecordArray[ClassCounts]) -> bool:
    """What `is_in_sorted_run` said of the last label."""
    return 0 <= control.last_label < len(classes) and _is_sorted(control, classes[control.last_label])


@inlined
def process_noise(control: StepSizeControl, step: StepBuffers) -> float:
    """Track the step's error, and return the process noise to learn its label with."""
    error = -step.probabilities[step.label_index]
    for probability in step.probabilities:
        error += probability * probability
    control.error += _ERROR_RATE * (error - control.error)
    control.squared_error += _ERROR_RATE * (error * error - control.squared_error)
    variance = max(control.squared_error * _ERROR_RATE / 2, _LEAST_VARIANCE)
    alarm = max(control.error * control.error / variance - _ALARM_DEVIATIONS * _ALARM_DEVIATIONS, 0.0)
    usual = _LASTING_NOISE + _EARLY_NOISE / (step.learned + _EARLY_EXAMPLES)
    return float(usual + _ALARM_NOISE * alarm)


@inlined
def change_margin(control: StepSizeControl, is_changed: bool) -> float:
    """Track the share of changed labels, and return what to take off this label's log-odds."""
    control.changed_share += _CHANGE_RATE * (is_changed - control.changed_share)
    return float(_CHANGE_MARGIN * min(2 * (1 - control.changed_share), 1.0)) if is_changed else 0.0


@inlined
def max_gain(control: StepSizeControl) -> float:
    """The most by which the next label's step may raise its log-odds."""
    return float(_LONE_GAIN + _GAIN_PER_SPENT_LOSS * control.spent_loss)


@inlined
def sample_weight(control: StepSizeControl, log_odds: float, learned: int) -> float:
    """Pay the label's loss from the budget, and return the share that could be paid."""
    loss = math.log1p(math.exp(-abs(log_odds))) + max(-log_odds, 0.0)
    control.mean_loss += (min(loss, _MAX_MEAN_LOSS) - control.mean_loss) / min(learned + 1, _MEAN_LOSS_LABELS)
    control.spent_loss = max(control.spent_loss - _REFILL * control.mean_loss, 0.0)
    paid = min(loss, max(_LOSS_BUDGET - control.spent_loss, 0.0))
    control.spent_loss += paid
    return float(paid / loss) if paid < loss else 1.0


@inlined
def reset_share(control: StepSizeControl, by_shares: float, untrained: float, trained: float) -> float:
    """Track a withdrawn label, and return how far the weights go back towards their prior.

    The arguments are its probability by the class shares alone, by the untrained weights, and by the trained.
    """
    control.counts_support += _WITHDRAWAL_RATE * (untrained - by_shares - control.counts_support)
    control.weights_support += _WITHDRAWAL_RATE * (trained - untrained - control.weights_support)
    is_bent = control.counts_support < 0 < control.weights_support
    return float(_RESET_RATE * min(control.weights_support, 1.0)) if is_bent else 0.0
