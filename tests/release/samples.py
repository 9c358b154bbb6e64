"""The configs, classifiers and seeded messages behind the release's fixtures. They must not change."""

import random

CLASSES = ["ham", "spam", "scam"]
START_SECONDS = 1_700_000_000

_WORDS = {
    "ham": "the meeting lunches <b>today</b> running late café 会议 call me",
    "spam": "the WIN prizes <b>free</b> claiming now cash 🙂 call me",
    "scam": "the bank accounts <i>verify</i> waiting now cash £100 call today",
}

# Every sensor is named, so no later default touches these: with plain fusion their numbers are a promise.
TEXTBOOK_FIELDS = {
    "text": {
        "type": "text",
        "models": ["multinomial", "bernoulli"],
        "tfidf": True,
        "word_ngrams": 5,
        "character_ngrams": 2,
        "stop_words": "english",
        "stemming": "english",
        "strip_html": True,
    },
    "title": {"type": "text", "models": ["multinomial"], "stop_words": ["the"], "smoothing": "laplace"},
    "tags": {"type": "tokens", "models": ["multinomial", "bernoulli"], "smoothing": "half-instance"},
    "channel": {
        "type": "category",
        "models": ["categorical", "multinomial", "bernoulli"],
        "smoothing": "m-estimate",
        "m": 2.0,
        "p": 0.25,
    },
    "links": {"type": "number", "models": ["gaussian", "categorical", "multinomial", "bernoulli"]},
    "size": {
        "type": "number",
        "models": ["categorical"],
        "bins_per_octave": 2,
        "smoothing": "lidstone",
        "alpha": 0.5,
    },
    "user.age": {
        "type": "number",
        "models": ["categorical"],
        "bin_width": 0.5,
        "standardise": {"mean": 30.0, "deviation": 10.0},
    },
    "filter": {"type": "posterior"},
    "vendor": {"type": "posterior", "prior": {"ham": 0.5, "spam": 0.3, "scam": 0.2}},
}

DEFAULT_FIELDS = {name: {"type": field["type"]} for name, field in TEXTBOOK_FIELDS.items()} | {
    "title": {"type": "text", "stemming": "english", "strip_html": True, "character_ngrams": 0},
    "size": {"type": "number", "bins_per_octave": 2},
    "vendor": TEXTBOOK_FIELDS["vendor"],
}

_SHARED = {
    "input": {"time": "at"},
    "labels": {"window_seconds": 1000, "assume": "ham", "assume_after_seconds": 100},
}
CONFIGS = {
    "textbook": _SHARED
    | {"fields": TEXTBOOK_FIELDS, "model": {"fusion": "plain", "half_life_examples": 400}},
    "default": _SHARED | {"fields": DEFAULT_FIELDS, "model": {"classes": CLASSES}},
}

# Each is a class of `streamnb`, its arguments, and what it takes of an event.
CLASSIFIERS = {
    "multinomial": ("MultinomialNB", {"alpha": 0.5, "tfidf": True, "half_life_examples": 200}, "counts"),
    "bernoulli": (
        "BernoulliNB",
        {"true_threshold": 0.5, "smoothing": "m-estimate", "m": 2, "p": 0.3},
        "counts",
    ),
    "categorical": ("CategoricalNB", {"smoothing": "half-instance"}, "categories"),
    "gaussian": ("GaussianNB", {"half_life_examples": 200}, "numbers"),
    "fused_textbook": ("FusedClassifier", {"fields": TEXTBOOK_FIELDS, "fusion": "plain"}, "event"),
    "fused_default": (
        "FusedClassifier",
        {"fields": DEFAULT_FIELDS, "classes": CLASSES, "half_life_examples": 400, "limits": {"classes": 9}},
        "event",
    ),
}


def example(number):
    """An event and its label. Only `random()` is used, whose sequence Python keeps the same."""
    draw = random.Random(number).random
    side = int(3 * draw() ** 1.5)

    def leaning():
        return side if draw() < 0.5 else int(3 * draw())

    def words(count):
        return [_WORDS[CLASSES[leaning()]].split()[int(10 * draw())] for _ in range(count)]

    def shares():
        favourite = leaning()
        return {name: 0.5 if index == favourite else 0.25 for index, name in enumerate(CLASSES)}

    event = {
        "text": " ".join(words(7)),
        "title": " ".join(words(2)),
        "tags": {f"t{leaning()}": 1 + int(2 * draw()), f"hour{number % 4}": 0.5},
        "channel": ["sms", "email", "chat"][leaning()],
        "links": leaning() + int(3 * draw()),
        "size": round(2 ** (leaning() + 3 * draw()), 1),
        "user": {"age": 20 + 5 * leaning() + int(20 * draw())},
        "filter": shares(),
        "vendor": shares(),
    }
    return {name: value for name, value in event.items() if draw() < 0.9}, CLASSES[side]


def features(number, form):
    event, label = example(number)
    words = event.get("text", "").split()
    forms = {
        "event": event,
        "counts": {word: words.count(word) for word in words},
        "categories": {"channel": event.get("channel"), 7: event.get("links"), "pair": tuple(words[:1])},
        "numbers": {name: event.get(name) for name in ("links", "size")},
    }
    return forms[form], label


def _event(number, at, labelled=False):
    event, label = example(number)
    return {"id": f"e{number}", "at": START_SECONDS + at, **event} | ({"label": label} if labelled else {})


def _label(number, at, label):
    return {"id": f"e{number}", "at": START_SECONDS + at, "label": label}


# These leave a remembered event or label in each state that can be stored.
MESSAGES_BEFORE = [
    *(_event(number, at=number, labelled=True) for number in range(90)),
    _event(100, at=100),  # its label is assumed
    _event(101, at=100),  # and this one's too, and is then withdrawn
    _label(101, 210, None),
    _label(102, 210, "spam"),  # it waits, and its event comes
    _event(102, at=211),
    _event(103, at=212),  # these two wait for a label
    _event(104, at=212),
    _label(105, 213, "scam"),  # these two wait for an event
    _label(106, 213, "spam"),
]

# And these act on each of them.
MESSAGES_AFTER = [
    *(_event(number, at=220) for number in range(200, 205)),
    _label(0, 220, None),
    *(_label(number, 220, "scam") for number in (1, 2, 100, 102, 103)),
    _event(105, at=221),
    _event(3, at=221, labelled=True),
    *(_event(number, at=number + 100, labelled=True) for number in range(205, 225)),
    _label(101, 330, "spam"),
    _event(300, at=1300),  # the window has passed for all that was stored
    _label(4, 1300, "scam"),
    _event(301, at=1301),
]
