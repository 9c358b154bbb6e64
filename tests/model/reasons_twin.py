"""The reasons and the `tokens` of one default text field as plain code, for words between single spaces."""

from collections import Counter, defaultdict
from math import log, sqrt

from tests.model.reference import balanced, lidstone
from tests.model.residuals_twin import Residuals

KINDS = ("multinomial", "bernoulli", "pairs", "characters")


def bags(text):
    """For each sensor, its tokens and the words that each first lies in."""
    words, spaced = text.split(), f" {text} "
    owners = [None, *(owner for word in words for owner in [word] * len(word) + [None])]
    found = {kind: {} for kind in KINDS}
    for place, word in enumerate(words):
        found["multinomial"][word] = found["bernoulli"][word] = [word]
        if place:
            found["pairs"].setdefault((words[place - 1], word), words[place - 1 : place + 1])
    for start in range(len(spaced) - 3):
        found["characters"].setdefault(
            spaced[start : start + 4], list(filter(None, owners[start : start + 4]))
        )
    return found


def soft_clip(value, scale):
    units = max(-100, min(value / scale, 100))
    return scale * units / (1 + units**2) ** (3 / 8)


class Reasons:
    """A model that has learned these texts, whose classes are all mature, with these stacking weights."""

    def __init__(self, examples, weights):
        self.weights, self.classes = weights, sorted({label for _, label in examples})
        self.documents = Counter(label for _, label in examples)
        self.counts = {kind: defaultdict(Counter) for kind in KINDS}
        self.residuals = Residuals(self.classes)
        for text, label in examples:
            self.residuals.learn({"": self._sets(text)}, label)
            for kind, bag in bags(text).items():
                for token in text.split() if kind == "multinomial" else bag:
                    self.counts[kind][token][label] += 1
        self.sizes = {kind: sum(counts.values(), Counter()) for kind, counts in self.counts.items()}

    def tokens(self, text, verdict):
        """Each known word's weight."""
        sizes, found = self.sizes["multinomial"], {}
        for word, amount in Counter(text.split()).items():
            if counts := self.counts["multinomial"].get(word):
                inside = counts[verdict] / sizes[verdict]
                outside = (counts.total() - counts[verdict]) / (sizes.total() - sizes[verdict])
                found[word] = amount * log((inside + 1 / sizes.total()) / (outside + 1 / sizes.total()))
        return found

    def reasons(self, text, probabilities):
        """The weight of each word, of "(absent)" and of "(length)"."""
        verdict, found = max(probabilities, key=probabilities.get), Counter()
        for rival in set(self.classes) - {verdict}:
            share = probabilities[rival] / sum(p for name, p in probabilities.items() if name != verdict)
            for name, items, scale, clip_scale in self._inputs(text):
                for owners, margin in self._shared(name, items, scale, clip_scale, verdict, rival):
                    for owner in owners:
                        found[owner] += share * margin / len(owners)
        return found

    def _shared(self, name, items, scale, clip_scale, verdict, rival):
        """An item is its owners and a value for each class."""
        weight, sums = self.weights[name], {c: sum(values[c] for _, values in items) for c in self.classes}
        centre = sum(sorted(sums.values())[-3:]) / min(len(sums), 3)
        own, theirs = (soft_clip(scale * (sums[c] - centre), clip_scale) for c in (verdict, rival))
        margins = [(owners, values[verdict] - values[rival]) for owners, values in items]
        pro, contra = (sum(side(margin, 0) for _, margin in margins) for side in (max, min))

        def worth(margin):
            return weight * 2 * soft_clip(scale * margin / 2, clip_scale)

        spread = weight * (own - theirs) - worth(pro + contra)
        for owners, margin in filter(lambda item: item[1], margins):
            side, other = (pro, contra) if margin > 0 else (contra, pro)
            shapley = (worth(side) + worth(side + other) - worth(other)) / 2
            yield owners, shapley * margin / side + spread * abs(margin) / (pro - contra)

    def _inputs(self, text):
        """Each input of stacking: its name, its items, its evidence scale and its soft-clip scale."""
        amounts = Counter(text.split())
        for kind, bag in bags(text).items():
            if not (known := [token for token in bag if token in self.counts[kind]]):
                continue
            times = {token: amounts[token] if kind == "multinomial" else 1 for token in known}
            items = [
                (bag[t], {c: times[t] * log(self._estimate(kind, t, c)) for c in self.classes}) for t in known
            ]
            if kind == "bernoulli":
                lacking = [token for token in self.counts[kind] if token not in bag]
                absent = {c: sum(log(1 - self._estimate(kind, t, c)) for t in lacking) for c in self.classes}
                items.append((["(absent)"], absent))
            yield f"text.{kind}", items, 1 / sqrt(sum(times.values())), 2
            if kind == "multinomial":
                yield "text.multinomial:length", [(["(length)"], self._fit(amounts.total()))], 1, 2
            else:
                yield f"text.{kind}:peak", [self._peak(kind, bag, known, c) for c in self.classes], 1, 2
        items = []
        for place, kind in enumerate(("multinomial", "pairs", "characters")):
            bag = bags(text)[kind]
            for token, owners in bag.items():
                alone = self.residuals.logits(
                    "", {"": [{token} if each == place else set() for each in range(3)]}
                )
                items.append((owners, {c: logit / sqrt(len(bag)) for c, logit in alone.items()}))
        yield "text.residuals", items, 1, 4

    def _estimate(self, kind, token, label):
        count = self.counts[kind][token][label]
        if kind == "bernoulli":
            return balanced(1.5, list(self.documents.values()))(count, self.documents[label], 2)
        return lidstone(0.2)(count, self.sizes[kind][label], len(self.counts[kind]))

    def _fit(self, length):
        sizes = self.sizes["multinomial"]
        added = 5 * sizes.total() / self.documents.total()
        means = {c: (sizes[c] + added) / (self.documents[c] + 5) for c in self.classes}
        return {c: -(log((length + 1) / (mean + 1)) ** 2) for c, mean in means.items()}

    def _peak(self, kind, bag, known, label):
        counts, sizes, added = self.counts[kind], self.sizes[kind], 2 + len(self.classes)
        usual = (sizes[label] + 1) / (sizes.total() + len(self.classes))
        shares = {t: (counts[t][label] + added * usual) / (counts[t].total() + added) for t in known}
        best = max(shares, key=shares.get)
        ratio = log(shares[best] / (1 - shares[best]) * (1 - usual) / usual)
        return bag[best], {c: ratio * (c == label) for c in self.classes}

    def _sets(self, text):
        return [set(bag) for kind, bag in bags(text).items() if kind != "bernoulli"]
