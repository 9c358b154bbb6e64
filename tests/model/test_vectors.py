import tracemalloc

import numpy as np
import pytest

from streamnb.errors import StateError, UsageError
from streamnb.model.dropping import drop_class
from streamnb.model.steps import LEARN, SCORE, UNLEARN
from streamnb.state.snapshot import encode_snapshot, take_snapshot
from tests.model.rig import Rig, assert_normalised
from tests.model.streams import CLASSES, examples, steps
from tests.model.vector_twin import VectorTwin

FIELDS = {"vector": "vector"}


def blobs(count, length, seed=0, classes="ab"):
    """Two numbers share much noise, and the class shows in their difference."""
    random = np.random.default_rng(seed)
    labels, vectors = random.integers(len(classes), size=count), random.normal(size=(count, length))
    vectors[:, :2] = 3 * vectors[:, :1] + 0.2 * vectors[:, 1:3]
    vectors[:, 0] += labels - 0.5
    return [({"vector": x.tolist()}, classes[label]) for x, label in zip(vectors, labels, strict=True)]


def accuracy(rig, held_out):
    answers = rig.answers([event for event, _ in held_out])
    return np.mean(
        [max(said, key=said.get) == label for said, (_, label) in zip(answers, held_out, strict=True)]
    )


def test_it_equals_its_twin_through_late_labels_and_withdrawals():
    stream = [step for step in steps(500) if "vector" in step[1]]
    raw = Rig(FIELDS, classes=CLASSES).run(stream, opinions=True).raw
    twin, wanted = VectorTwin(CLASSES), []
    for action, event, label in stream:
        if action & UNLEARN:
            twin.unlearn(event["vector"], label)
        if action & SCORE:
            wanted.append(twin.log_likelihoods(event["vector"]))
        if action & LEARN:
            twin.learn(event["vector"], label)
    first = next(at for at, (action, *_) in enumerate(stream) if action & LEARN) + 1  # silent until then
    gaps = (np.log(raw.sensors[:, 0] / raw.prior) - wanted)[first:]
    assert np.ptp(wanted, axis=1).max() > 3
    assert np.ptp(gaps, axis=1).max() < 1e-6


def test_it_sees_a_class_that_shows_only_in_a_difference():
    assert accuracy(Rig(FIELDS, fusion="tempered").learn(blobs(600, 8)), blobs(500, 8, seed=1)) > 0.88


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_only_the_direction_counts(scale):
    scaled = [({"vector": [scale * x for x in event["vector"]]}, label) for event, label in blobs(50, 8)]
    assert Rig(FIELDS).learn(scaled).digest == Rig(FIELDS).learn(blobs(50, 8)).digest


def test_a_vector_of_zeros_is_a_missing_one():
    rig = Rig(FIELDS).learn(blobs(50, 4))
    assert rig.status(vector=[0, 0, 0, 0]) == "no_evidence"


def test_identical_vectors_give_no_nan():
    same = [({"vector": [1.0, 2.0, 3.0]}, label) for label in "ab" * 20]
    assert_normalised(Rig(FIELDS, fusion="tempered", classes=["a", "b"]).stream(same).probabilities)


def test_batches_change_no_bit_at_a_real_length_and_order_changes_no_sum():
    stream = blobs(300, 96)
    whole, cut = (
        Rig(FIELDS, classes=["a", "b"], fusion="tempered", half_life_examples=400) for _ in range(2)
    )
    one_by_one = np.concatenate([cut.stream([example]).probabilities for example in stream])
    np.testing.assert_array_equal(whole.stream(stream).probabilities, one_by_one)
    assert Rig(FIELDS).learn(stream).digest == Rig(FIELDS).learn(stream[::-1]).digest


def test_strays_of_other_lengths_are_withdrawn_exactly():
    strays = blobs(1, 40) + blobs(1, 3)
    rig = Rig(FIELDS).learn(strays + blobs(50, 8))
    assert (rig.status(vector=[1] * 8), rig.status(vector=[1] * 40)) == ("ok", "no_evidence")
    assert rig.unlearn(strays).digest == Rig(FIELDS).learn(blobs(50, 8)).digest


def test_a_declared_length_overrules_a_few_examples_but_not_a_trained_model():
    declared = {"vector": {"type": "vector", "length": 8}}
    mended = Rig(declared, Rig(FIELDS).learn(blobs(20, 5)).model.dump()).learn(blobs(10, 8))
    assert mended.status(vector=[1] * 8) == "ok"
    with pytest.raises(UsageError, match=r"`fields.vector.length` is 8, .* 200 vectors of length 5"):
        Rig(declared, Rig(FIELDS).learn(blobs(200, 5)).model.dump())


def test_a_merged_class_is_as_if_its_examples_had_been_the_others():
    stream = blobs(90, 8, classes="abc")
    merged = Rig(FIELDS, drop_class(Rig(FIELDS).learn(stream).model.dump(), "c", "b", epoch=1))
    clean = Rig(FIELDS).learn([(event, min(label, "b")) for event, label in stream])
    assert merged.digest == clean.digest
    assert merged.answer(**stream[0][0]) == pytest.approx(clean.answer(**stream[0][0]))


def test_a_dropped_class_leaves_about_the_model_that_never_had_it():
    stream, held_out = blobs(900, 8, classes="abc"), blobs(500, 8, seed=1)
    dropped = Rig(FIELDS, drop_class(Rig(FIELDS).learn(stream).model.dump(), "c", None, epoch=1))
    clean = Rig(FIELDS).learn([each for each in stream if each[1] != "c"])
    assert accuracy(dropped, held_out) == pytest.approx(accuracy(clean, held_out), abs=0.02)


def test_the_longest_vector_and_its_snapshot_stay_under_the_limit():
    limit, stream = 88 * 2**20, blobs(3, 1536, seed=2)
    rig = Rig(FIELDS, limits={"model_bytes": limit})
    rig.learn([({}, "a")])  # so that no kernel is loaded meanwhile
    tracemalloc.start()
    try:
        snapshot = take_snapshot(rig.config, rig.learn(stream).model, 0.0)
        encode_snapshot(snapshot)
        rig.learn(stream)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 1536**2 * 8 < peak <= rig.model.sizes().table_bytes <= limit


def test_an_undeclared_length_takes_only_the_memory_that_a_declared_one_does():
    words = [({"words": [f"w{row}x{n}" for n in range(500)]}, "ab"[row % 2]) for row in range(30)]
    both = [(event | vector, label) for (event, label), (vector, _) in zip(words, blobs(30, 64), strict=True)]
    limits = {"model_bytes": 2**20}

    def rig(vector, state=None):
        return Rig({"vector": vector, "words": "tokens"}, state, limits)

    declared, found = (rig(each).learn(both) for each in ({"type": "vector", "length": 64}, "vector"))
    assert min(found.model.sizes().evicted_tokens.values()) > 0
    assert found.model.sizes() == declared.model.sizes()
    assert rig("vector", found.model.dump()).digest == found.digest

    # The first vector comes when the counts have filled the memory, and takes its room from them.
    stream = words + both[:10]
    whole, one_by_one = rig("vector").learn(stream), rig("vector")
    for example in words:
        one_by_one.learn([example])
    before = one_by_one.vocabulary["words.multinomial"]
    for example in both[:10]:
        one_by_one.learn([example])
    assert whole.digest == one_by_one.digest
    assert whole.vocabulary["words.multinomial"] < 0.8 * before
    assert whole.model.sizes().table_bytes <= limits["model_bytes"]


def test_a_length_that_has_no_room_is_refused_with_the_limit_that_would_do():
    fields = {"vector": {"type": "vector", "length": 1536}}
    with pytest.raises(UsageError, match=r"limits.model_bytes.* raise it to \d+") as refusal:
        Rig(fields, limits={"model_bytes": 2**24})
    enough = int(str(refusal.value).split()[-3])
    assert Rig(fields, limits={"model_bytes": enough}).model.vectors.longest == 1536


@pytest.mark.parametrize("name", ["products", "totals", "counts", "weights", "schedule"])
def test_damaged_arrays_are_refused(name):
    state = Rig(FIELDS).learn(examples(30)).model.dump()
    state.arrays[f"vectors.0.{name}"] = state.arrays[f"vectors.0.{name}"][1:]
    with pytest.raises(StateError):
        Rig(FIELDS, state)
