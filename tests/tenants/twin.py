"""The tenants' kernels as plain code, from the formulas in docs/tenants.md."""

import math
from collections import Counter, defaultdict

import numpy as np

from tests.model.fusion_twin.kalman import residual_after_step

MEANS, COVARIANCE = np.array([0, 0, 0.3, 0.5, 0.3]), np.diag([0.1, 0.1, 0.3, 1, 0.3])
KEPT = 1 - 1 / 200


def softmax(logits):
    shares = np.exp(logits - logits.max())
    return shares / shares.sum()


class Tenant:
    def __init__(self, classes):
        self.labels = self.withheld = self.ngram_labels = self.last_seen = self.until_review = 0
        self.recent = self.disagreement = self.variance = self.confirmations = self.traffic = 0
        self.repetition = self.changes = self.expected_changes = 0
        self.last_label = self.last_foreseen = self.is_on_trial = None
        self.is_withheld, self.lead, self.weights, self.covariance = False, -1.5, MEANS, COVARIANCE
        self.counts, self.sums = (defaultdict(lambda: np.zeros(classes)) for _ in range(2))
        self.tokens, self.total = np.full(classes, 5.0), np.zeros(classes)

    @property
    def fairness(self):
        confirmed = (self.confirmations / (self.recent + 0.5) - 0.2) / 0.3
        return min((self.changes + 0.5) / (0.2 * self.expected_changes + 0.5), 1) * np.clip(confirmed, 0, 1)

    def count(self, words, pairs, label, level, with_ngrams, change):
        if level:
            self.ngram_labels += change * with_ngrams
            self.tokens[label] += change * (len(words) + 1)
            self.total[label] += change * (level / 15) ** 2
            for token in words | pairs if with_ngrams else words:
                self.counts[token][label] += change
                self.sums[token][label] += change * (level / 15) ** 2

    def inputs(self, words, pairs, shared, background):
        bags = [bag for bag in (words, pairs if self.ngram_labels else ()) if bag]
        classes, fairness, total = len(shared), self.fairness, self.total.sum()
        centre = ((self.total / total if total > 1e-9 else 1 / classes) + 1 / classes) / 2
        residuals, counts, likeness = np.zeros((3, classes))
        for bag in bags:
            for token in bag:
                x, n, sums = (len(bag) * len(bags)) ** -0.5, self.counts[token], self.sums[token]
                x *= 1 if bag is words else 0.5
                residuals += x * (sums - sums.sum() * centre) / math.sqrt(sums.sum() + 1)
                counts += x * np.log1p(2 * n * self.tokens.mean() / self.tokens)
                if bag is words:
                    likeness += x * (
                        np.log1p(n / self.tokens * background.total() / (background[token] + 1)) - 0.5
                    )
        logits = np.maximum(np.log(shared), -30)
        centred, likeness = logits - np.sort(logits)[-2:].mean(), (1 - fairness) * np.maximum(likeness, 0)
        bias = 2 * (self.total - total / classes) / (total + 3)
        fair = [centred, centred - 2 * np.tanh(centred / 2), bias, residuals, counts - counts.mean()]
        return logits, fairness * np.array(fair) + np.outer([0, 0, 0, 1, 1], likeness)

    def learn(self, inputs, corrected, label):
        others = np.delete(corrected, label)
        by_logit, odds = (
            np.insert(-others / others.sum(), label, 1),
            math.log(corrected[label] / others.sum()),
        )
        gain = self.covariance @ inputs @ by_logit
        variance = gain @ inputs @ by_logit
        error = residual_after_step(odds, variance)
        self.weights = self.weights + error * gain
        left = self.covariance - np.outer(gain, gain) / (1 / (error * (1 - error)) + variance)
        self.covariance = left + 0.0003 * (COVARIANCE - left)

    def withdraw(self):
        kept = 1 - 1 / self.labels
        for name in ("recent", "disagreement", "variance", "confirmations", "changes", "expected_changes"):
            setattr(self, name, kept * getattr(self, name))
        for name, prior in (("lead", -1.5), ("weights", MEANS), ("covariance", COVARIANCE)):
            setattr(self, name, prior + kept * (getattr(self, name) - prior))


class Layers:
    """Takes one event at a time, with the shared model's probabilities for it."""

    def __init__(self, classes):
        self.tenants = defaultdict(lambda: Tenant(classes))
        self.examples, self.background, self.marks = np.zeros(classes), Counter(), {}
        self.clock = self.withheld = self.usual = 0

    def step(self, id, name, text, shared, label):
        """Score, then learn. Returns the answer."""
        tenant, words = self.tenants[name], set(text.split())
        pairs, answer = set(zip(text.split(), text.split()[1:], strict=False)), shared
        if name and tenant.labels:
            logits, inputs = tenant.inputs(words, pairs, shared, self.background)
            corrected = softmax(logits + np.clip(tenant.weights @ inputs, -50, 50))
            answer = shared + (corrected - shared) / (1 + math.exp(-tenant.lead))
            tenant.lead = np.clip(tenant.lead + math.log(corrected[label]) - logits[label], -5, 12)
            if corrected[label] <= 0.999:
                tenant.learn(inputs, corrected, label)
        own, counted = tenant.labels - tenant.withheld, max(self.examples.sum() - self.withheld, 1)
        is_a_trial = tenant.is_on_trial and tenant.labels % 4 == 0 and own < 0.02 * counted
        is_withheld = tenant.is_withheld and self.examples[label] >= 10 and not is_a_trial
        rivals = [each.labels - each.withheld for each in self.tenants.values() if each is not tenant]
        outvotes = math.hypot(*rivals) > 0.9 * (counted - own) and tenant.labels > 0.6 * self.examples.sum()
        has_judges = own <= 0.9 * counted and not outvotes
        self.clock += 1
        self._observe(tenant, shared, label)
        self.examples[label] += 1
        self.withheld += is_withheld
        self.background.update(words)
        level, with_ngrams = int(15 * math.sqrt(1 - answer[label]) + 0.5), False
        if tenant.lead > 2:
            level, with_ngrams = max(level, 1), tenant.labels >= 50 and tenant.fairness == 1
        elif level < 5:
            level = 0
        self.marks[id] = name, is_withheld, (words, pairs, label, level, with_ngrams)
        if name:
            tenant.count(words, pairs, label, level, with_ngrams, 1)
            interval = min(max(self.examples.sum() // 256, tenant.labels // 16, 2), 1024)
            tenant.until_review = (tenant.until_review or interval) - 1
            tenant.labels, tenant.withheld = tenant.labels + 1, tenant.withheld + is_withheld
            if not tenant.until_review:
                self._review(tenant, has_judges)
        return answer

    def withdraw(self, id):
        name, is_withheld, example = self.marks.pop(id)
        self.background.subtract(example[0])
        self.examples[example[2]] -= 1
        self.withheld -= is_withheld
        if name:
            tenant = self.tenants[name]
            tenant.count(*example, -1)
            tenant.withdraw()
            tenant.labels, tenant.withheld = tenant.labels - 1, tenant.withheld - is_withheld
            if not tenant.labels:
                del self.tenants[name]

    def _observe(self, tenant, shared, label):
        shares, top = (self.examples + 1) / (self.examples.sum() + 1), shared.max()
        agrees = shared[label] == top
        tenant.recent = KEPT * tenant.recent + 1
        tenant.disagreement = KEPT * tenant.disagreement + top - agrees
        tenant.variance = KEPT * tenant.variance + top * (1 - top)
        tenant.confirmations = KEPT * tenant.confirmations + agrees * shares[label] / (shares @ shares)
        tenant.expected_changes += max(1 - shares @ shares, 0)
        tenant.changes += agrees and tenant.last_label not in (None, label)
        if top > 0.7:
            tenant.changes += tenant.last_foreseen not in (None, shared.argmax())
            tenant.last_foreseen = shared.argmax()
        is_foreseen = label == tenant.last_label and shared[label] > 0.95
        tenant.repetition = tenant.repetition - math.log(shares[label]) if is_foreseen else 0
        tenant.traffic = tenant.traffic * KEPT ** (self.clock - tenant.last_seen) + 1
        tenant.last_label, tenant.last_seen = label, self.clock
        if tenant.traffic < 0.95 * min(200, self.clock):
            excess = (tenant.disagreement - tenant.recent * self.usual) / (tenant.recent + 4)
            self.usual += 0.02 * tenant.traffic**-0.75 * np.clip(excess, -0.15, 0.15)

    def _review(self, tenant, has_judges):
        deviations = np.interp(tenant.traffic / min(200, self.clock), [0, 0.12], [3, 1.25])
        tolerated = tenant.recent * (self.usual + 0.05) + deviations * math.sqrt(tenant.variance + 1)
        tenant.is_withheld = (tenant.disagreement > tolerated or tenant.repetition > 40) and has_judges
        opposes = tenant.confirmations / tenant.recent < 0.8 / len(self.examples)
        tenant.is_on_trial = tenant.repetition <= 40 and not opposes
