"""Made-up tenants, and an engine for them."""

import random
import re
from contextlib import suppress

import zstandard

from streamnb.model.model import Model
from tests.engine.harness import Harness

WORDS = {
    "spam": ["win", "cash", "prize", "free", "claim", "urgent", "offer", "now", "call", "the"],
    "ham": ["see", "you", "at", "six", "dinner", "home", "later", "call", "now", "the"],
    "news": ["weekly", "digest", "garden", "tips", "recipes", "issue", "readers", "offer", "the"],
}


def text_of(kind, draw):
    return " ".join(draw.choices(WORDS[kind], k=4) + draw.choices(WORDS[draw.choice(list(WORDS))], k=2))


def events(count, seed=0, tenants=("a", "b", "c", "strict", "inverted", None), first=0):
    """Newsletters are ham, except for the tenant `strict`. The tenant `inverted` turns every label round."""
    draw, made = random.Random(seed), []
    for number in range(first, first + count):
        kind, tenant = draw.choice(list(WORDS)), draw.choice(tenants)
        is_spam = (kind == "spam" or (kind == "news" and tenant == "strict")) != (tenant == "inverted")
        label = "spam" if is_spam else "ham"
        made.append({"id": f"e{number}", "text": text_of(kind, draw), "tenant": tenant, "label": label})
    return made


def unlabelled(event):
    return {key: value for key, value in event.items() if key != "label"}


def label_of(event, **changes):
    return {"id": event["id"], "label": event["label"]} | changes


def unpacked(data):
    """The bytes, and the content of every zstd frame among them."""
    parts = [data]
    for start in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
        with suppress(zstandard.ZstdError):
            parts.append(zstandard.ZstdDecompressor().decompressobj().decompress(data[start.start() :]))
    return b"".join(parts)


class Tenants(Harness):
    def __init__(self, config=None, state=None, **options):
        super().__init__({"input": {"tenant": "tenant"}} | (config or {}), **options)
        if state is not None:
            config = self.engine.config
            self.engine = type(self.engine)(config, Model.load(config, state), **options)

    @property
    def model(self):
        return self.engine.model

    @property
    def sizes(self):
        return self.model.sizes().tenants

    @property
    def digests(self):
        return self.model.learned, self.digest, self.model.tenants.digest(self.model.classes)

    def spam(self, text, tenant=None):
        self.send({"text": text, "tenant": tenant})
        return self.predictions[-1]["probabilities"]["spam"]
