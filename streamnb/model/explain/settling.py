"""The kernels that give reasons their published weights and classes, and make them add up."""

import math

import numpy as np

from streamnb.model.explain.writing import FAVOURS, NO_ENTRY, WEIGHT, WEIGHT_PARTS
from streamnb.model.jit import inlined, kernel
from streamnb.model.steps import Floats, Integers


@inlined
def _favoured(classes: Integers, weight: np.int64, margins: Floats) -> int:
    """The verdict, or for a negative weight the rival that gains most."""
    favoured, least = classes[0], math.inf
    for rival in range(len(margins) if weight < 0 else 0):
        if classes[1 + rival] != classes[0] and margins[rival] < least:
            favoured, least = classes[1 + rival], margins[rival]
    return int(np.int64(favoured))


@kernel
def weigh(classes: Integers, margins: Floats, entries: Integers, ranks: Floats) -> None:
    """Fill in each candidate's weight and class, and its rank. `classes` is as in `Contest`."""
    for event in range(len(classes)):
        for place in range(margins.shape[1]):
            total = 0.0
            for rival in range(margins.shape[2]):
                total += margins[event, place, rival]
            weight = entries[event, place, WEIGHT] = np.int64(np.rint(total * WEIGHT_PARTS))
            entries[event, place, FAVOURS] = _favoured(classes[event], weight, margins[event][place])
            ranks[event, place] = abs(weight)


@kernel
def add_rest(
    classes: Integers, log_odds: Floats, margins: Floats, entries: Integers, chosen: Integers
) -> None:
    """Make each event's last candidate all that was not chosen, and choose it last. It uses up `margins`."""
    width = margins.shape[1]
    for event in range(len(classes)):
        weight, left = np.int64(np.rint(log_odds[event] * WEIGHT_PARTS)), margins[event][width - 1]
        for column in range(chosen.shape[1] - 1):
            if chosen[event, column] != NO_ENTRY:
                place = chosen[event, column] - event * width
                weight -= entries[event, place, WEIGHT]
                for rival in range(len(left)):
                    margins[event, place, rival] = 0.0
        for place in range(width - 1):
            for rival in range(len(left)):
                left[rival] += margins[event, place, rival]
        entries[event, width - 1, WEIGHT] = weight
        entries[event, width - 1, FAVOURS] = _favoured(classes[event], weight, left)
        is_open = classes[event, 0] != classes[event, 1]
        chosen[event, chosen.shape[1] - 1] = (event + 1) * width - 1 if is_open else NO_ENTRY
