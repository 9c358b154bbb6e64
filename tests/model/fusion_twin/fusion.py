"""Stacking, and the order of one step."""

from dataclasses import dataclass, field
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from tests.model.fusion_twin.kalman import KalmanFilter
from tests.model.fusion_twin.logits import clip, log_loss, log_odds_and_gradient, softmax
from tests.model.fusion_twin.missing import SHARPENING_POWER, imputed, shares_to_impute
from tests.model.fusion_twin.moderation import Moderation
from tests.model.fusion_twin.recency import CHANCE_NEARNESS, Recency
from tests.model.fusion_twin.step_size import LEAST_RUNS, StepSizeControl
from tests.model.fusion_twin.upstream import Upstream

# Classes
WARM_EXAMPLES = 5
UNSEEN_MASS = 0.5
DECAYS_PER_HALF_LIFE = 8

# Each weight's mean and variance before any label
USUAL_START = (0.3, 0.1)
CATEGORICAL_START = (0.8, 4.0)
LINEAR_START = (0.3, 1.0)
POSTERIOR_START = (1.0, 0.2)
RESIDUALS_START = (0.15, 0.15)
VECTOR_START = (0.6, 0.1)
META_FEATURE_START = (0.3, 0.1)
VOTE_START = (2.0, 2.5)
SHARES_START = (0.0, 0.3)
BIAS_START = (0.0, 1.0)
FEW_SENSORS = 4

# Stacking
USUAL_SOFT_CLIP_SCALE = 2.0
SOFT_CLIP_SCALES = {"posterior": 8.0, "residuals": 4.0, "discriminant": 4.0, "forest": 1.0}
MAX_SOFT_CLIP_SCALES = 100.0
YOUNG_PULL = 3.0
CENTRE_CLASSES = 3
MAX_CONTRIBUTION = 50.0
CONTRIBUTION_LABELS = 500
LEAST_CONTRIBUTION = 1e-4

# Young classes
MATURE_EXAMPLES = 10
MATURE_SIZE = 0.1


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
    bias_input: float  # the share of the sensors' mean contributions that is present or imputed
    sharpness: float
    maturities: np.ndarray
    logits: np.ndarray


def maturities_of(active):
    examples = np.array([each.examples for each in active.values()])
    if not examples.any():
        return np.ones(len(active))
    by_size = np.maximum(examples, 1) * len(active) / examples.sum() / MATURE_SIZE
    maturities = np.minimum(np.maximum((examples - 1) / (MATURE_EXAMPLES - 1), by_size), 1)
    return maturities if (maturities == 1).sum() >= 2 else np.ones(len(active))


def centred(evidence, maturities):
    def centre(columns):
        return np.sort(columns)[:, -CENTRE_CLASSES:].mean(axis=1, keepdims=True)

    furthest = maturities[maturities < 1].max(initial=0)
    mature = centre(evidence[:, maturities == 1])
    return evidence - mature - furthest * clip(centre(evidence) - mature, YOUNG_PULL / (1 - furthest))


def held_to_shares(logits, log_masses, maturities):
    mature = maturities == 1
    by_shares = log_masses + np.logaddexp.reduce(logits[mature]) - np.logaddexp.reduce(log_masses[mature])
    return maturities * logits + (1 - maturities) * by_shares


class TemperedFusion:
    """The weights are, in order, of the sensors, the meta-features, the class shares, and each class."""

    def __init__(self, sensors, half_life_examples=None, recent_labels=True, upstream_shares=None):
        self.sensors, self.half_life_examples, self.recent_labels = sensors, half_life_examples, recent_labels
        self.meta_feature_owners = [index for index, each in enumerate(sensors) if each.has_meta_feature]
        by_kind = {"categorical": CATEGORICAL_START, "linear": LINEAR_START, "posterior": POSTERIOR_START}
        by_kind |= {"residuals": RESIDUALS_START, "discriminant": VECTOR_START}
        starts = [by_kind.get(sensor.kind, USUAL_START) for sensor in sensors]
        starts += [
            VOTE_START if sensors[owner].kind == "forest" else META_FEATURE_START
            for owner in self.meta_feature_owners
        ]
        self.filter = KalmanFilter(
            [*np.array(starts) / sqrt(max(len(sensors) / FEW_SENSORS, 1)), SHARES_START]
        )
        self.mean_contributions = np.zeros(len(sensors))
        self.control, self.recency, self.is_skipped = StepSizeControl(), Recency(), False
        self.upstream = Upstream(sensors, upstream_shares or {})
        self.moderation = Moderation()
        self.classes = {}
        self.since_decay = 0

    def add_class(self, name, is_declared):
        self.classes[name] = ClassState(len(self.classes), is_declared)
        self.filter.add_weight(*BIAS_START)

    def step(self, step, log_likelihoods, evidence_scales, nearness, frozen=False):
        """The probabilities by class and the status, if the step scores.

        `log_likelihoods` is (sensors, then meta-features) × classes. A sensor whose evidence scale is not
        above 0 is left out.
        """
        if step.unlearn:
            self.count(step.label, -1)
        active = {name: each for name, each in self.classes.items() if each.is_declared or each.examples}
        stacked = self.stack(active, log_likelihoods, evidence_scales) if active else None
        upstream = self.upstream.logits(active, len(self.classes), log_likelihoods, evidence_scales)
        answer = None
        if step.score:
            answer = (
                self.probabilities(active, stacked, upstream, nearness, frozen),
                self.status(evidence_scales),
            )
        if step.learn or step.unlearn:
            self.recency.is_on = False
        if step.learn:
            self.learn(step, active, stacked, upstream, nearness)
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
        imputed_shares = shares_to_impute(evidence_scales, present_share)
        imputed_share = imputed_shares @ usual / usual.sum()
        bias_input, maturities = present_share + imputed_share, maturities_of(active)
        sharpness = (bias_input / present_share) ** SHARPENING_POWER if imputed_share else 1.0

        owners = [*range(sensors), *self.meta_feature_owners]
        includes_prior = [self.sensors[owner].includes_prior for owner in owners]
        evidence, present = np.zeros((len(owners), len(active))), is_present[owners]
        priors = np.outer(includes_prior, log_masses)
        evidence[present] = log_likelihoods[present][:, numbers] - priors[present]
        evidence = centred(evidence, maturities)
        evidence[:sensors] *= evidence_scales[:, None]
        kinds = [self.sensors[owner].kind for owner in owners]
        scales = np.array([[SOFT_CLIP_SCALES.get(kind, USUAL_SOFT_CLIP_SCALE)] for kind in kinds])
        scaled = clip(evidence / scales, MAX_SOFT_CLIP_SCALES)
        soft_clipped = scales * scaled / (1 + scaled**2) ** (3 / 8)
        features = np.vstack([soft_clipped, bias_input * (log_masses - log_masses.mean())])

        weights, biases = self.filter.weights[: len(features)], self.filter.weights[len(features) :]
        weighted = weights[:, None] * features
        contributions = clip(weighted[:sensors], MAX_CONTRIBUTION)
        contributions[self.meta_feature_owners] += weighted[sensors:-1]
        prior = log_masses + clip(weighted[-1] + bias_input * biases[numbers], MAX_CONTRIBUTION)
        logits = prior + clip(contributions, MAX_CONTRIBUTION).sum(axis=0)
        if imputed_share:
            inputs = np.vstack([features, bias_input * np.eye(len(self.classes))[:, numbers]])
            rows = np.flatnonzero(imputed_shares[owners])
            features[rows] = imputed_shares[owners][rows, None] * imputed(
                self.filter.covariance, inputs, rows
            )
            logits = sharpness * (logits + clip(weights[rows] @ features[rows], MAX_CONTRIBUTION))
        logits = held_to_shares(logits, log_masses, maturities)
        return Stacked(log_masses, features, bias_input, sharpness, maturities, logits)

    def probabilities(self, active, stacked, upstream, nearness, frozen):
        if not active:
            return {}
        logits = stacked.logits
        if is_shifted := self.recency.is_on and not frozen:
            traces = np.array([each.traces for each in active.values()])
            logits = self.recency.shifted(logits, traces, nearness, self.is_skipped)
        logits = self.moderation.moderated(logits, stacked.log_masses, nearness, is_shifted)
        if upstream is not None:
            logits = self.upstream.mixed(upstream, logits)
        return dict(zip(active, softmax(logits).tolist(), strict=True))

    def status(self, evidence_scales):
        cold = [each for each in self.classes.values() if each.examples < WARM_EXAMPLES]
        if len(self.classes) - len(cold) < 2 or any(each.is_declared for each in cold):
            return "warming_up"
        return "ok" if (evidence_scales > 0).any() else "no_evidence"

    def learn(self, step, active, stacked, upstream, nearness):
        learned = sum(each.examples for each in active.values())
        is_repeat = step.label == self.control.last_label
        self.is_skipped = self.control.skips(step.label, self.classes[step.label], learned)
        if step.label not in active or len(active) < 2:
            return
        label_index = list(active).index(step.label)
        if step.prompt and self.recent_labels and (not self.is_skipped or nearness > CHANCE_NEARNESS):
            before = np.array([each.traces for each in active.values()])
            after = self.recency.learn(stacked.logits, before, label_index, nearness, self.is_skipped)
            for each, traces in zip(active.values(), after, strict=True):
                each.traces = traces
        if nearness > 0 and self.classes[step.label].runs >= LEAST_RUNS:
            self.moderation.learn(softmax(stacked.logits), label_index, nearness, is_repeat)
        if self.is_skipped:
            return
        log_odds, by_logit = log_odds_and_gradient(stacked.logits, label_index)
        following = softmax(np.where(stacked.maturities == 1, stacked.logits, -inf))
        held = by_logit @ (1 - stacked.maturities)
        by_logit = stacked.sharpness * (by_logit * stacked.maturities + held * following)
        by_bias = np.zeros(len(self.classes))
        by_bias[[each.number for each in active.values()]] = stacked.bias_input * by_logit
        log_odds -= self.control.margin(step.changed)
        max_gain = self.control.max_gain()
        sample_weight = self.control.sample_weight(log_loss(log_odds), learned)
        noise = 0.0
        if not step.changed:
            noise = sample_weight * self.control.process_noise(softmax(stacked.logits), label_index, learned)
        gradient = np.append(stacked.features @ by_logit, by_bias)
        self.filter.learn(gradient, log_odds, sample_weight, noise, max_gain)
        if upstream is not None:
            self.upstream.learn(upstream, stacked.logits, label_index)

        sensors = len(self.sensors)
        largest = np.abs(self.filter.weights[:sensors, None] * stacked.features[:sensors]).max(axis=1)
        self.mean_contributions += (largest - self.mean_contributions) / CONTRIBUTION_LABELS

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
