"""The end of the demo: messages of kinds that the model has not met, and a label that corrects it.

They are model-written, like the bundled ones.
"""

import json
from typing import NamedTuple

from streamnb.demo.feeder import Feeder, ScoredEvent
from streamnb.engine import Engine

_MISSED = {
    "id": "gift-cards-1",
    "text": "Are you at your desk? I need six gift cards for a client, quietly please",
}
_LABEL = "spam"
_NEXT = {
    "id": "gift-cards-2",
    "text": "Are you at your desk? Quietly get me four gift cards for a client please",
}

# Pairs for the user to try the same with, on the page.
_LEFT_FOR_REVIEW = {
    "golf-club-2": "Hello, is this Tom? We met at the tennis club. I teach gold trading, are you curious?",
    "golf-club-1": "Hello, is this Anna? We met at the golf club. I teach gold trading, if you are curious",
    "pharmacy-2": "Your repeat prescription is now ready to collect at the pharmacy",
    "pharmacy-1": "Your prescription is ready to collect from the pharmacy today",
    "new-number-2": "Hi Dad, dropped my phone, this is my new number. Could you lend me 300 for the rent?",
    "new-number-1": "Hi Mum, I dropped my phone and this is my new number. Can you lend me 200 for the rent?",
}
INVITATION = "On the page, label new-number-1 as spam, and then open new-number-2 to see its answer change."


class Correction(NamedTuple):
    """An event, the label that it was given, and the answers for one like it without and with that label."""

    missed: ScoredEvent
    label: str
    before: ScoredEvent
    after: ScoredEvent


def correct(feeder: Feeder, engine: Engine) -> Correction | None:
    """Send a message, its label, and another like it. Returns None if the daemon ends meanwhile."""
    missed = feeder.score([_MISSED])
    before = ScoredEvent.of(_NEXT, engine.predict(json.dumps(_NEXT).encode()))
    feeder.send([{"id": _MISSED["id"], "label": _LABEL}])
    after = feeder.score([_NEXT])
    return Correction(missed[0], _LABEL, before, after[0]) if missed and after else None


def leave_events_to_review(feeder: Feeder) -> None:
    feeder.score([{"id": event_id, "text": text} for event_id, text in _LEFT_FOR_REVIEW.items()])
