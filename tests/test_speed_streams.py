"""The streams of the speed benchmark are what docs/performance.md says they are."""

import uuid
from itertools import islice, repeat
from statistics import mean

import pytest

from benchmarks.speed import streams


def test_one_event_in_ten_gets_a_label_5_seconds_to_2_minutes_later():
    stream = streams.late_labels(repeat({"text": "hello", "label": "ham"}))
    dated = list(streams.first_events(stream, 140_000))
    events = {message["id"]: seconds for seconds, message in dated if "text" in message}
    labels = {message["id"]: seconds for seconds, message in dated if "label" in message}
    oldest = list(events)[:20_000]
    delays = [labels[each] - events[each] for each in oldest if each in labels]

    assert len(events) == 140_000
    assert all(uuid.UUID(each).version == 4 for each in oldest[:100])
    assert [seconds for seconds, _ in dated] == sorted(seconds for seconds, _ in dated)
    assert len(delays) == pytest.approx(2000, rel=0.1)
    assert 5 <= min(delays) < max(delays) <= 120
    assert streams.oldest_ids(100) == [each for each in oldest if each not in labels][:100]


def test_unrepeated_texts_differ_and_have_the_length_asked_for():
    words = " ".join(f"w{number}" for number in range(1000))
    messages = [{"text": words, "label": label} for label in ("ham", "spam")]
    texts = [each["text"] for each in islice(streams.unrepeated(messages, 500), 2000)]

    assert len(set(texts)) == len(texts)
    assert mean(map(len, texts)) == pytest.approx(500, rel=0.01)
