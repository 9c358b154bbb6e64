"""The default (tempered) fusion in plain numpy, one step at a time. It imports nothing from the product.

Tempering is online stacking: a logistic regression, learned by a Kalman filter, on the sensors' soft-clipped
log-likelihoods. A second, small regression on the latest prompt labels may then shift the answer.
Every constant is the twin's own copy, so a change to one in the product must be made here too.
"""

from dataclasses import dataclass, field
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

# Classes
WARM_EXAMPLES = 5
UNSEEN_MASS = 0.5
DECAYS_PER_HALF_LIFE = 8

# Each weight's mean and variance before any label
USUAL_START = (0.3, 0.1)
CATEGORICAL_START = (0.8, 4.0)
LINEAR_START = (0.3, 1.0)
POSTERIOR_START = (1.0, 0.2)
META_FEATURE_START = (0.3, 0.1)
SHARES_START = (0.0, 0.3)
BIAS_START = (0.0, 1.0)
FEW_SENSORS = 4

# Stacking
USUAL_SOFT_CLIP_SCALE = 2.0
POSTERIOR_SOFT_CLIP_SCALE = 8.0
MAX_SOFT_CLIP_SCALES = 100.0
CENTRE_CLASSES = 3
MAX_CONTRIBUTION = 50.0
CONTRIBUTION_LABELS = 500
LEAST_CONTRIBUTION = 1e-4

# The Kalman filter
BLOCK = 64
CERTAIN_ODDS = 1e6
SMALL_STEP = 0.1
BISECTIONS = 20

# Step-size control
LASTING_NOISE = 2e-6
EARLY_NOISE = 0.15
EARLY_EXAMPLES = 100
ERROR_RATE = 0.01
ALARM_DEVIATIONS = 4.0
ALARM_NOISE = 5e-5
LEAST_VARIANCE = 1e-7
MAX_NOISE = 0.1
LEAST_RUNS = 2
MAX_RUN_SURPRISE = 40.0
MAX_ALLOWANCE = 12.0
REFILL = 2.5
USUAL_LABELS = 1000
MAX_USUAL_LOSS = 4.0
CHANGE_MARGIN = 6.0
CHANGE_MARGIN_SLOPE = 2.0
CHANGE_RATE = 0.1
WITHDRAWAL_RATE = 0.04
FORGETTING = 0.2

# Recency. Its weights are of the last label, the last residual, the means of those two, and the logits.
RECENCY_VARIANCES = (0.3, 0.3, 1.0, 3.0, 0.005)
RECENCY_MEAN_RATE = 0.1
RECENCY_NOISE = 2e-5
MAX_SHIFT = 0.35
MAX_SHARPENING = 0.22
LEAST_SAVING = 2.0
SAVING_LABELS = 2000
MAX_SAVING = 1.0


class Sensor(NamedTuple):
    kind: str
    has_meta_feature: bool
    includes_prior: bool  # it gives a posterior, from which the class shares must be divided out


class Step(NamedTuple):
    """What is done with one event. Unlearning comes first, and learning last."""

    label: str | None = None
    score: bool = False
    learn: bool = False
    unlearn: bool = False
    prompt: bool = False  # the label came before any later event
    changed: bool = False  # either half of a changed label


def softmax(logits):
    shares = np.exp(logits - logits.max())
    return shares / shares.sum()


def log_loss(log_odds):
    return float(np.logaddexp(0, -log_odds))


def log_odds_and_gradient(logits, label_index):
    """The log-odds of one class against all others, and their gradient in the logits."""
    others = logits.copy()
    others[label_index] = -inf
    gradient = -softmax(others)
    gradient[label_index] = 1
    return logits[label_index] - np.logaddexp.reduce(others), gradient


def clip(values, bound):
    return np.minimum(np.maximum(values, -bound), bound)


class KalmanFilter:
    """Online logistic regression. Weights in different blocks have no covariance."""

    def __init__(self, starts):
        self.start_weights, self.start_variances = np.array(starts, float).T
        self.weights, self.covariance = self.start_weights.copy(), np.diag(self.start_variances)

    def add_weight(self, weight, variance):
        self.start_weights = np.append(self.start_weights, weight)
        self.start_variances = np.append(self.start_variances, variance)
        self.weights = np.append(self.weights, weight)
        self.covariance = np.pad(self.covariance, (0, 1))
        self.covariance[-1, -1] = variance

    def learn(self, gradient, log_odds, sample_weight, process_noise):
        if log_odds > log(CERTAIN_ODDS):
            return
        direction = self.covariance @ gradient
        variance = max(gradient @ direction, 0)
        residual = residual_after_step(log_odds, sample_weight * variance)
        self.weights += sample_weight * residual * direction
        curvature = sample_weight * residual * (1 - residual)
        blocks = np.arange(len(self.weights)) // BLOCK
        within_blocks = np.outer(direction, direction) * (blocks[:, None] == blocks)
        self.covariance -= within_blocks * curvature / (1 + curvature * variance)
        self.covariance += process_noise * (np.diag(self.start_variances) - self.covariance)

    def forget(self, share):
        self.weights += share * (self.start_weights - self.weights)
        self.covariance += share * (np.diag(self.start_variances) - self.covariance)


def residual_after_step(log_odds, variance):
    """The r with r = 1 / (1 + exp(log_odds + variance · r)), approximated as the product does."""
    low, high = 0.0, 1 / (1 + np.exp(log_odds))
    if variance * high < SMALL_STEP:
        return high / (1 + variance * high * (1 - high))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_too_high = log_odds + variance * middle > log((1 - middle) / middle)
        low, high = (low, middle) if is_too_high else (middle, high)
    return low


class StepSizeControl:
    """Which labels are learned from, with what sample weight, and with how much process noise."""

    def __init__(self):
        self.last_label = None
        self.run_surprise = self.error = self.squared_error = self.spent = self.usual_loss = 0.0
        self.changed_share = self.support = self.bend = 0.0

    def skips(self, label, counts, learned):
        """Follow the runs of labels: a class's first run is skipped, and so is one too long for chance."""
        if label == self.last_label:
            self.run_surprise -= log((counts.examples + 1) / (learned + 1))
        else:
            self.last_label, self.run_surprise = label, 0.0
            counts.runs += 1
        return counts.runs < LEAST_RUNS or self.run_surprise > MAX_RUN_SURPRISE

    def margin(self, is_changed):
        self.changed_share += CHANGE_RATE * (is_changed - self.changed_share)
        return is_changed * CHANGE_MARGIN * min(CHANGE_MARGIN_SLOPE * (1 - self.changed_share), 1)

    def sample_weight(self, loss, learned):
        self.usual_loss += (min(loss, MAX_USUAL_LOSS) - self.usual_loss) / min(learned + 1, USUAL_LABELS)
        self.spent = max(self.spent - REFILL * self.usual_loss, 0)
        paid = min(loss, max(MAX_ALLOWANCE - self.spent, 0))
        self.spent += paid
        return paid / loss if paid < loss else 1.0

    def process_noise(self, probabilities, label_index, learned):
        error = probabilities @ probabilities - probabilities[label_index]
        self.error += ERROR_RATE * (error - self.error)
        self.squared_error += ERROR_RATE * (error**2 - self.squared_error)
        variance = max(self.squared_error * ERROR_RATE / 2, LEAST_VARIANCE)
        alarm = max(self.error**2 / variance - ALARM_DEVIATIONS**2, 0)
        return min(LASTING_NOISE + EARLY_NOISE / (learned + EARLY_EXAMPLES) + ALARM_NOISE * alarm, MAX_NOISE)

    def share_to_forget(self, by_shares, by_start_weights, by_weights):
        """From three probabilities of a withdrawn label."""
        self.support += WITHDRAWAL_RATE * (by_start_weights - by_shares - self.support)
        self.bend += WITHDRAWAL_RATE * (by_weights - by_start_weights - self.bend)
        return FORGETTING * self.bend if self.support < 0 < self.bend else 0.0


class Recency:
    """A shift of the logits towards the latest prompt labels, used while it has been saving log-loss."""

    def __init__(self):
        self.filter = KalmanFilter([(0, variance) for variance in RECENCY_VARIANCES])
        self.saving, self.is_on = 0.0, False

    def shifted(self, logits, traces):
        shift, sharpening = traces @ self.filter.weights[:4], self.filter.weights[4]
        return (1 + clip(sharpening, MAX_SHARPENING)) * logits + clip(shift, MAX_SHIFT)

    def learn(self, logits, traces, label_index):
        """Returns the new traces."""
        probabilities = softmax(logits)
        self.saving *= 1 - 1 / SAVING_LABELS
        if probabilities[label_index] > 0:
            shifted_loss = log_loss(log_odds_and_gradient(self.shifted(logits, traces), label_index)[0])
            self.saving += clip(-log(probabilities[label_index]) - shifted_loss, MAX_SAVING)

        features = np.column_stack([traces, logits])
        log_odds, gradient = log_odds_and_gradient(logits + features @ self.filter.weights, label_index)
        self.filter.learn(gradient @ features, log_odds, 1, RECENCY_NOISE)
        weights = self.filter.weights
        foretells_itself = weights[:2].sum() + RECENCY_MEAN_RATE * weights[2:4].sum() > 0
        self.is_on = self.saving > LEAST_SAVING and foretells_itself

        is_label = np.arange(len(logits)) == label_index
        last, means = np.column_stack([is_label, is_label - probabilities]), traces[:, 2:]
        return np.hstack([last, means + RECENCY_MEAN_RATE * (last - means)])


@dataclass
class ClassState:
    number: int
    is_declared: bool
    examples: int = 0
    mass: float = 0.0  # the examples, less what has been forgotten
    runs: int = 0
    traces: np.ndarray = field(default_factory=lambda: np.zeros(4))


class Stacked(NamedTuple):
    """One event under the present weights. The last axis of each array is the active classes."""

    log_masses: np.ndarray
    features: np.ndarray  # a row for each sensor, then each meta-feature, then the class shares
    present_share: float  # of the sensors' mean contributions
    logits: np.ndarray


class TemperedFusion:
    """The weights are, in order, of the sensors, the meta-features, the class shares, and each class."""

    def __init__(self, sensors, half_life_examples=None, recent_labels=True):
        self.sensors, self.half_life_examples, self.recent_labels = sensors, half_life_examples, recent_labels
        self.meta_feature_owners = [index for index, each in enumerate(sensors) if each.has_meta_feature]
        by_kind = {"categorical": CATEGORICAL_START, "linear": LINEAR_START, "posterior": POSTERIOR_START}
        starts = [by_kind.get(sensor.kind, USUAL_START) for sensor in sensors]
        starts += [META_FEATURE_START] * len(self.meta_feature_owners)
        self.filter = KalmanFilter(
            [*np.array(starts) / sqrt(max(len(sensors) / FEW_SENSORS, 1)), SHARES_START]
        )
        self.mean_contributions = np.zeros(len(sensors))
        self.control, self.recency = StepSizeControl(), Recency()
        self.classes = {}
        self.since_decay = 0

    def add_class(self, name, is_declared):
        self.classes[name] = ClassState(len(self.classes), is_declared)
        self.filter.add_weight(*BIAS_START)

    def step(self, step, log_likelihoods, evidence_scales, frozen=False):
        """The probabilities by class and the status, if the step scores.

        `log_likelihoods` is (sensors, then meta-features) × classes. A sensor whose evidence scale is not
        above 0 is left out.
        """
        if step.unlearn:
            self.count(step.label, -1)
        active = {name: each for name, each in self.classes.items() if each.is_declared or each.examples}
        stacked = self.stack(active, log_likelihoods, evidence_scales) if active else None
        answer = None
        if step.score:
            answer = self.probabilities(active, stacked, frozen), self.status(evidence_scales)
        if step.learn or step.unlearn:
            self.recency.is_on = False
        if step.learn:
            self.learn(step, active, stacked)
            self.count(step.label, 1)
            self.decay()
        elif step.unlearn and not step.changed and step.label in active:
            self.withdraw(list(active).index(step.label), stacked)
        return answer

    def stack(self, active, log_likelihoods, evidence_scales):
        sensors, numbers = len(self.sensors), [each.number for each in active.values()]
        log_masses = np.log([each.mass or UNSEEN_MASS for each in active.values()])
        is_present = evidence_scales > 0
        usual = self.mean_contributions + LEAST_CONTRIBUTION
        present_share = usual[is_present].sum() / usual.sum()

        owners = [*range(sensors), *self.meta_feature_owners]
        includes_prior = [self.sensors[owner].includes_prior for owner in owners]
        evidence, present = np.zeros((len(owners), len(active))), is_present[owners]
        priors = np.outer(includes_prior, log_masses)
        evidence[present] = log_likelihoods[present][:, numbers] - priors[present]
        evidence -= np.sort(evidence)[:, -CENTRE_CLASSES:].mean(axis=1, keepdims=True)
        evidence[:sensors] *= evidence_scales[:, None]
        is_posterior = [[self.sensors[owner].kind == "posterior"] for owner in owners]
        scales = np.where(is_posterior, POSTERIOR_SOFT_CLIP_SCALE, USUAL_SOFT_CLIP_SCALE)
        scaled = clip(evidence / scales, MAX_SOFT_CLIP_SCALES)
        soft_clipped = scales * scaled / (1 + scaled**2) ** (3 / 8)
        features = np.vstack([soft_clipped, present_share * (log_masses - log_masses.mean())])

        weights, biases = self.filter.weights[: len(features)], self.filter.weights[len(features) :]
        weighted = weights[:, None] * features
        contributions = clip(weighted[:sensors], MAX_CONTRIBUTION)
        contributions[self.meta_feature_owners] += weighted[sensors:-1]
        prior = log_masses + clip(weighted[-1] + present_share * biases[numbers], MAX_CONTRIBUTION)
        logits = prior + clip(contributions, MAX_CONTRIBUTION).sum(axis=0)
        return Stacked(log_masses, features, present_share, logits)

    def probabilities(self, active, stacked, frozen):
        if not active:
            return {}
        logits = stacked.logits
        if self.recency.is_on and not frozen:
            logits = self.recency.shifted(logits, np.array([each.traces for each in active.values()]))
        return dict(zip(active, softmax(logits).tolist(), strict=True))

    def status(self, evidence_scales):
        cold = [each for each in self.classes.values() if each.examples < WARM_EXAMPLES]
        if len(self.classes) - len(cold) < 2 or any(each.is_declared for each in cold):
            return "warming_up"
        return "ok" if (evidence_scales > 0).any() else "no_evidence"

    def learn(self, step, active, stacked):
        learned = sum(each.examples for each in active.values())
        is_skipped = self.control.skips(step.label, self.classes[step.label], learned)
        if is_skipped or step.label not in active or len(active) < 2:
            return
        label_index = list(active).index(step.label)
        log_odds, by_logit = log_odds_and_gradient(stacked.logits, label_index)
        by_bias = np.zeros(len(self.classes))
        by_bias[[each.number for each in active.values()]] = stacked.present_share * by_logit
        log_odds -= self.control.margin(step.changed)
        sample_weight = self.control.sample_weight(log_loss(log_odds), learned)
        noise = 0.0
        if not step.changed:
            noise = sample_weight * self.control.process_noise(softmax(stacked.logits), label_index, learned)
        self.filter.learn(np.append(stacked.features @ by_logit, by_bias), log_odds, sample_weight, noise)

        sensors = len(self.sensors)
        largest = np.abs(self.filter.weights[:sensors, None] * stacked.features[:sensors]).max(axis=1)
        self.mean_contributions += (largest - self.mean_contributions) / CONTRIBUTION_LABELS
        if step.prompt and self.recent_labels:
            before = np.array([each.traces for each in active.values()])
            after = self.recency.learn(stacked.logits, before, label_index)
            for each, traces in zip(active.values(), after, strict=True):
                each.traces = traces

    def withdraw(self, label_index, stacked):
        at_start = stacked.log_masses + self.filter.start_weights[: len(stacked.features)] @ stacked.features
        three = [softmax(logits)[label_index] for logits in (stacked.log_masses, at_start, stacked.logits)]
        self.filter.forget(self.control.share_to_forget(*three))

    def count(self, label, change):
        counts = self.classes[label]
        counts.examples, counts.mass = max(counts.examples + change, 0), max(counts.mass + change, 0)

    def decay(self):
        self.since_decay += 1
        half_life = self.half_life_examples
        if half_life and self.since_decay >= max(half_life // DECAYS_PER_HALF_LIFE, 1):
            for each in self.classes.values():
                each.mass *= 0.5 ** (self.since_decay / half_life)
            self.since_decay = 0
