"""Step-size control."""

from math import log

LASTING_NOISE = 2e-6
EARLY_NOISE = 0.15
EARLY_EXAMPLES = 100
ERROR_RATE = 0.01
ALARM_DEVIATIONS = 4.0
ALARM_NOISE = 5e-5
LEAST_VARIANCE = 1e-7
LEAST_RUNS = 2
MAX_RUN_SURPRISE = 40.0
MAX_ALLOWANCE = 12.0
REFILL = 2.5
USUAL_LABELS = 1000
MAX_USUAL_LOSS = 4.0
LONE_GAIN = 3.5
GAIN_PER_SPENT_LOSS = 3.0
CHANGE_MARGIN = 6.0
CHANGE_MARGIN_SLOPE = 2.0
CHANGE_RATE = 0.1
WITHDRAWAL_RATE = 0.04
FORGETTING = 0.2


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

    def max_gain(self):
        return LONE_GAIN + GAIN_PER_SPENT_LOSS * self.spent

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
        return LASTING_NOISE + EARLY_NOISE / (learned + EARLY_EXAMPLES) + ALARM_NOISE * alarm

    def share_to_forget(self, by_shares, by_start_weights, by_weights):
        """From three probabilities of a withdrawn label."""
        self.support += WITHDRAWAL_RATE * (by_start_weights - by_shares - self.support)
        self.bend += WITHDRAWAL_RATE * (by_weights - by_start_weights - self.bend)
        return FORGETTING * self.bend if self.support < 0 < self.bend else 0.0
