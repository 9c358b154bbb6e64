"""A `Model` that takes event dictionaries and answers by class name."""

import math

import numpy as np

from streamnb.config import parse_config
from streamnb.model.model import Model
from streamnb.model.steps import LEARN, SCORE, STATUSES, UNLEARN, Steps


class Rig:
    def __init__(self, fields, state=None, limits=None, fusion="plain", **model):
        self.config = parse_config(
            {"fields": fields, "model": {"fusion": fusion, **model}, "limits": limits or {}}
        )
        self.model = Model(self.config) if state is None else Model.load(self.config, state)

    def run(self, steps, epoch=None, **options):
        """Each step is an action, an event and a label. New classes are added beforehand."""
        actions, events, labels = zip(*steps, strict=True)
        for label in dict.fromkeys(labels):
            if label is not None and label not in self.model.classes:
                self.model.add_class(label)
        columns = {}
        for name, field in self.config.fields.items():
            columns[name], errors = field.read_column(name, [event.get(name) for event in events])
            assert not errors
        indexes = [-1 if label is None else self.model.classes.index(label) for label in labels]
        epochs = [self.model.epoch if epoch is None else epoch] * len(events)
        return self.model.run(
            columns, Steps(*np.array([range(len(events)), actions, indexes, epochs])), **options
        )

    def learn(self, examples):
        self.run([(LEARN, *example) for example in examples])
        return self

    def unlearn(self, examples, epoch=None):
        self.run([(UNLEARN, *example) for example in examples], epoch)
        return self

    def stream(self, examples, **options):
        """Test, then train."""
        return self.run([(SCORE | LEARN, *example) for example in examples], **options)

    def score(self, events, **options):
        return self.run([(SCORE, event, None) for event in events], **options)

    def answers(self, events):
        return [self.named(row) for row in self.score(events).probabilities]

    def answer(self, **event):
        return self.answers([event])[0]

    def status(self, **event):
        return STATUSES[self.score([event]).statuses[0]]

    def opinions(self, **event):
        """The untempered posterior of each sensor that has something to say."""
        sensors = map(self.named, self.score([event], opinions=True).raw.sensors[0])
        return {name: said for name, said in zip(self.model.sensor_names, sensors, strict=True) if said}

    def named(self, shares):
        pairs = zip(self.model.classes, shares.tolist(), strict=True)
        return {name: share for name, share in pairs if not math.isnan(share)}

    @property
    def digest(self):
        return self.model.counts_digest()

    @property
    def vocabulary(self):
        return self.model.sizes().vocabulary


def of(name, pairs):
    """(value, label) pairs as examples of one field."""
    return [({name: value}, label) for value, label in pairs]


def assert_close(found, wanted, tolerance=1e-9):
    """Relative, so that a small probability must be right too."""
    assert found.keys() == wanted.keys()
    for name, share in wanted.items():
        assert math.isclose(found[name], share, rel_tol=tolerance, abs_tol=1e-250), (found, wanted)


def assert_normalised(probabilities):
    """No NaN passes, so every class must be in play."""
    assert probabilities.size and ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, rtol=0, atol=1e-9)


def assert_same_state(one, other):
    assert one.meta == other.meta and one.arrays.keys() == other.arrays.keys()
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array, other.arrays[name], err_msg=name)
