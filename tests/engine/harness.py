import json
from collections import Counter

from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Origin
from tests.support import batch_of

LABELS = Origin("labels", is_labels=True)


class Harness:
    """An engine, and all that it has given so far."""

    def __init__(self, config=None, **options):
        self.engine = Engine(parse_config(config or {}), **options)
        self.predictions = []
        self.dead_letters = []
        self.label_outcomes = Counter()
        self.rejected = Counter()
        self.evaluated = []  # (label, prediction, the label's probability)

    def send(self, *messages, time=0.0, origin=Origin("test")):  # noqa: B008
        return self.process(batch_of(messages, [time] * len(messages), origin))

    def move_to(self, time):
        """Set the stream time, as another replica's report does."""
        return self.process(Batch(now=time, group_time=time))

    def process(self, batch):
        return self.take(self.engine.process(batch))

    def take(self, outcome):
        self.predictions += map(json.loads, outcome.predictions)
        self.dead_letters += outcome.dead_letters
        self.label_outcomes += outcome.tally.labels
        self.rejected += outcome.tally.rejected
        names = [*outcome.classes, None]
        labelled_predictions = outcome.labelled_predictions
        for label, prediction, probability in zip(*labelled_predictions[:3], strict=True):
            self.evaluated.append(
                (names[label], names[prediction], None if probability != probability else probability)
            )
        return outcome

    @property
    def counts(self):
        return {name: count for name, count in self.engine.model.class_counts().items() if count}

    @property
    def digest(self):
        return self.engine.model.counts_digest()

    @property
    def reasons(self):
        return [letter.reason for letter in self.dead_letters]


def event(id, text="win cash", **more):
    return {"id": id, "text": text, **more}


def label(id, name):
    return {"id": id, "label": name}


def digest_of(*examples, config=None):
    """The counts of a model that learned just these (text, label) pairs."""
    harness = Harness(config)
    harness.send(*({"text": text, "label": name} for text, name in examples))
    return harness.digest
