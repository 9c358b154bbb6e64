"""A class with no examples gives its place under `limits.classes` to a new one."""

from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.engine.join import label_coding
from tests.engine.harness import Harness, digest_of, event, label

FULL = {"limits": {"classes": 2}}


def test_a_mistyped_class_frees_its_place_once_it_is_corrected():
    harness = Harness(FULL)
    harness.send(event(1, "hi", label="ham"), event(2, label="spma"), event(3, label="spam"))
    assert harness.reasons == ["too_many_classes"]
    harness.send(label(2, None), label(2, "spam"), event(4, label="spma"))
    assert harness.reasons == ["too_many_classes"] * 2
    assert harness.engine.model.classes == ["ham", "spam"]
    assert harness.digest == digest_of(("hi", "ham"), ("win cash", "spam"))


def test_a_posterior_field_knows_the_new_class():
    harness = Harness(FULL | {"fields": {"p": "posterior"}})
    example = {"p": {"a": 0.1, "c": 0.9}}
    harness.send(example | {"label": "a"}, example | {"id": 1, "label": "b"}, label(1, None))
    harness.send(example | {"label": "c"}, example)
    assert harness.predictions[-1]["probabilities"]["c"] > 0.7


def test_the_assumed_class_keeps_its_place():
    harness = Harness(FULL | {"labels": {"assume": "ham"}})
    harness.send(event(1, label="ham"), event(2, label="spam"), label(1, None), event(3, label="other"))
    assert harness.reasons == ["too_many_classes"]


def test_making_and_emptying_classes_has_an_end(monkeypatch):
    monkeypatch.setattr(label_coding, "MAX_FORMER_CLASSES", 5)
    harness = Harness(FULL)
    for number in range(10):
        harness.send(event(number, label=f"c{number}"), label(number, None))
    assert harness.reasons == ["too_many_classes"] * 3


names = st.sampled_from("abcd")
messages = st.builds(label, st.integers(0, 3), st.none() | st.none() | names) | st.builds(
    event, st.integers(0, 3), st.sampled_from(["win", "see"]), label=st.none() | names
)


@settings(max_examples=200)
@given(st.lists(messages, min_size=10, max_size=40))
def test_batching_changes_nothing_and_a_replica_follows(stream):
    together, apart, replica = Harness(FULL, track_changes=True), Harness(FULL), Harness(FULL)
    together.send(*stream)
    for message in stream:
        apart.send(message)
    if updates := together.engine.take_updates():
        replica.engine.replay_updates(updates)
    assert (together.predictions, together.reasons) == (apart.predictions, apart.reasons)
    assert together.digest == apart.digest == replica.digest
    assert max(len(each.engine.model.classes) for each in (together, apart, replica)) <= 2
