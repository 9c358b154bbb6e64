"""Residual counts as plain code. An event is a list of sets of tokens for each of its fields."""

from collections import Counter, defaultdict
from math import exp, sqrt

BAG_LENGTH = 0.7
RATE = 0.8
ADDED_SQUARES = 0.007
DOUBTED_BELOW = 0.25
DOUBT_POWER = 12
PARTS = 65535


class Residuals:
    def __init__(self, classes):
        self.classes, self.examples = classes, []

    def logits(self, field, event):
        logits = dict.fromkeys(self.classes, 0.0)
        for number, bag in enumerate(event.get(field, [])):
            sums, squares, totals = defaultdict(Counter), Counter(), Counter()
            for earlier, label, residual in self.examples:
                if field in earlier and (tokens := earlier[field][number]):
                    totals[label] += residual
                    for token in tokens & bag:
                        sums[token][label] += (amount := residual * BAG_LENGTH / sqrt(len(tokens)))
                        squares[token] += amount**2
            for token in filter(squares.get, bag):
                for label in self.classes:
                    excess = sums[token][label] - sums[token].total() * totals[label] / totals.total()
                    logits[label] += (
                        RATE * BAG_LENGTH * excess / sqrt(len(bag) * (squares[token] + ADDED_SQUARES))
                    )
        return logits

    def error(self, field, event, label):
        logits, own = self.logits(field, event), [each for each in self.examples if field in each[0]]
        past = [residual for earlier, _, residual in own for bag in earlier[field] if bag]
        bound = DOUBTED_BELOW * (1 - sum(past) / (len(past) + 1)) ** DOUBT_POWER
        active = {label} | {each for _, each, _ in own}
        probability = exp(logits[label]) / sum(exp(logits[each]) for each in active)
        return (1 - probability) * min(probability / bound, 1)

    def learn(self, event, label):
        errors = [self.error(field, event, label) for field in event if any(event[field])]
        self.examples.append((event, label, round(sum(errors) / max(len(errors), 1) * PARTS) / PARTS))
