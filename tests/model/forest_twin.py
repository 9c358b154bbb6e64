"""The forest's walk as plain code: given each tree's splits, it finds a node's examples by searching."""

from math import log

import numpy as np

PARENT_EXAMPLES = 4
UNSEEN_EXAMPLES = 0.5
MOST_MISSING_LEVELS = 3
BINS = 256


def bin_of(value, known, is_category):
    if not is_category:
        return min(range(len(known)), key=lambda place: abs(known[place] - value))
    return known.index(value) if value in known else len(known) + int(value) % (BINS - len(known))


def tree_shares(splits, examples, bins, priors):
    """`splits` has a field and each bin's side for each level. `examples` have their bins, and no gaps."""
    shares, missing = priors, 0
    for field, sides in splits:
        if bins[field] is None:
            if (missing := missing + 1) > MOST_MISSING_LEVELS:
                break
            continue
        examples = [(own, label) for own, label in examples if sides[own[field]] == sides[bins[field]]]
        counts = np.bincount([label for _, label in examples], minlength=len(priors))
        shares = (counts + PARENT_EXAMPLES * shares) / (len(examples) + PARENT_EXAMPLES)
    return shares


def evidence_and_vote(trees, examples, bins, classes):
    counts = np.bincount([label for _, label in examples], minlength=classes)
    priors = np.maximum(counts, UNSEEN_EXAMPLES) / len(examples)
    ratios = np.array([tree_shares(splits, examples, bins, priors) / priors for splits in trees])
    return np.log(ratios).mean(axis=0), [log(mean) for mean in ratios.mean(axis=0)]


def nearness(trees, examples, bins):
    """Of an event to the last example."""
    nats = []
    for splits in trees:
        within = [own for own, _ in examples]
        for field, sides in splits:
            if sides[bins[field]] != sides[within[-1][field]]:
                break
            within = [own for own in within if sides[own[field]] == sides[bins[field]]]
        nats.append(log(len(examples) / len(within)))
    return np.mean(nats)
