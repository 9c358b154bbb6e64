"""Seeded events with a field of every type, and the fields that give every kind of sensor."""

import random

from streamnb.model.steps import LEARN, PROMPT, SCORE, UNLEARN

CLASSES = ["a", "b", "c"]

EVERY_FIELD = {
    "text": "text",
    "tokens": "tokens",
    "category": "category",
    "number": "number",
    "posterior": "posterior",
    "vector": "vector",
}

FIELD_SETS = {
    **{name: {name: kind} for name, kind in EVERY_FIELD.items()},
    "text with options": {
        "text": {
            "type": "text",
            "models": ["multinomial", "bernoulli"],
            "tfidf": True,
            "word_ngrams": 3,
            "character_ngrams": 2,
            "stop_words": "english",
            "stemming": "english",
            "strip_html": True,
        }
    },
    "half-instance tokens": {"tokens": {"type": "tokens", "smoothing": "half-instance"}},
    "one-hot category": {
        "category": {"type": "category", "models": ["bernoulli"], "smoothing": "m-estimate"}
    },
    "coded number": {
        "number": {"type": "number", "models": ["gaussian", "categorical", "multinomial", "bernoulli"]}
    },
    "posterior with a prior": {"posterior": {"type": "posterior", "prior": {"a": 0.2, "b": 0.3, "c": 0.5}}},
    "forest": {"category": "category", "number": "number"},
    "all": EVERY_FIELD,
}


def examples(count, seed=0):
    """Each field says something of the label, and is missing now and then."""
    draw = random.Random(seed)
    draw_vector = random.Random(seed + 1)  # its own, so that the other fields' values do not depend on it
    made = []
    for _ in range(count):
        side = draw.choice([0, 0, 0, 1, 1, 2])
        words = [f"w{int(draw.paretovariate(0.7)) + side}" for _ in range(draw.randint(0, 8))]
        event = {
            "text": " ".join(words),
            "tokens": draw.choice([words, {word: draw.choice([0.1, 1, 2.7]) for word in words}]),
            "category": f"c{draw.randint(0, 3) + side}",
            "number": draw.gauss(side, 1) * draw.choice([0, 1, 1, 1, 1, 1, 1000]),
            "posterior": {name: draw.uniform(0.01, 0.6) + 0.4 * (name == CLASSES[side]) for name in CLASSES},
        }
        event = {name: value for name, value in event.items() if draw.random() < 0.9}
        if draw_vector.random() < 0.9:
            event["vector"] = [draw_vector.gauss(1.5 * (place == side), 1) for place in range(5)]
        made.append((event, CLASSES[side]))
    return made


def steps(count, seed=0):
    """Events with labels, labels that come late, and withdrawals. Classes come in runs."""
    draw = random.Random(seed)
    made, waiting, learned = [], [], []
    in_runs = sorted(enumerate(examples(count, seed)), key=lambda item: (item[0] // 40, item[1][1]))
    for _, (event, label) in in_runs:
        if draw.random() < 0.6:
            made.append((SCORE | LEARN | PROMPT, event, label))
            learned.append((event, label))
        else:
            made.append((SCORE, event, None))
            waiting.append((event, label))
        if waiting and draw.random() < 0.3:
            learned.append(waiting.pop(0))
            made.append((LEARN, *learned[-1]))
        if learned and draw.random() < 0.1:
            made.append((UNLEARN, *learned.pop(draw.randrange(len(learned)))))
    return made
