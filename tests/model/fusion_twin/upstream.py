"""Trust in `posterior` fields while stacking has not done better."""

import numpy as np

FIRST_LEAD, MAX_LEAD, LOST_LEAD = 4.0, 8.0, -12.0
PRIOR_EXAMPLES = 30


class Upstream:
    """The answer of the `posterior` fields alone, and the log-odds that it is better than stacking's."""

    def __init__(self, sensors, shares):
        self.sensors = {column: each for column, each in enumerate(sensors) if each.kind == "posterior"}
        self.shares, self.lead = shares, FIRST_LEAD

    def logits(self, active, classes, log_likelihoods, evidence_scales):
        """None if the answer counts for nothing."""
        present = [column for column in self.sensors if evidence_scales[column] > 0]
        if self.lead <= LOST_LEAD or not present or not active:
            return None
        added = PRIOR_EXAMPLES * np.array([self.shares.get(name, 1 / classes) for name in active])
        prior = np.log([each.mass for each in active.values()] + added)
        given = log_likelihoods[:, [each.number for each in active.values()]]
        return prior + sum(given[column] - self.sensors[column].includes_prior * prior for column in present)

    def mixed(self, upstream, stacked):
        trust = 1 / (1 + np.exp(-self.lead))
        return trust * upstream + (1 - trust) * stacked

    def learn(self, upstream, stacked, label_index):
        ours, theirs = (each[label_index] - np.logaddexp.reduce(each) for each in (upstream, stacked))
        self.lead = np.clip(self.lead + ours - theirs, LOST_LEAD, MAX_LEAD)
