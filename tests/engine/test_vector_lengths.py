import json

import numpy as np
import pytest

from streamnb import FusedClassifier, gamma_opt
from streamnb.errors import BadMessageError
from streamnb.fields.vector import VectorField
from tests.engine.harness import Harness, label

CONFIG = {"fields": {"vec": "vector"}}


def event(number, length=4, labelled=True):
    vector = (np.random.default_rng(number).normal(size=length) + number % 2).tolist()
    return {"id": number, "vec": vector} | ({"label": "ab"[number % 2]} if labelled else {})


def details(harness):
    return [letter.detail for letter in harness.dead_letters]


@pytest.mark.parametrize("field", ["vector", {"type": "vector", "length": 4}])
def test_a_wrong_length_is_a_dead_letter_that_gives_both_lengths(field):
    harness = Harness({"fields": {"vec": field}})
    harness.send(*map(event, range(3)), event(3, 7), event(4), event(5, 2, labelled=False))
    assert details(harness) == [f"`vec` has a length of {n}, and must have a length of 4" for n in (7, 2)]
    assert [each["id"] for each in harness.predictions] == [0, 1, 2, 4]


@pytest.mark.parametrize(
    ("value", "detail"),
    [
        ([], "has a length of 0, and must have a length from 1 to 1536"),
        ([1] * 1537, "has a length of 1537, and must have a length from 1 to 1536"),
        ([1, "2"], "has an item that must be a number, not a string"),
        ([1, True], "has an item that must be a number, not a boolean"),
        ([1, None], "must have finite numbers only, and no null"),
        ([1, float("nan")], "must have finite numbers only, and no null"),
        ([[1, 2]], "has an item that must be a number, not a list"),
        ("[1, nan]", "must have finite numbers only"),
        ("one, two", "must be a list of numbers, not a string"),
        (3, "must be a list of numbers, not a number"),
    ],
)
def test_a_bad_vector_is_a_dead_letter(value, detail):
    harness = Harness(CONFIG)
    harness.send({"vec": value})
    assert details(harness) == [f"`vec` {detail}"]


def test_a_blank_string_is_a_missing_vector():
    harness = Harness(CONFIG)
    harness.send(*map(event, range(4)), {"id": "x", "vec": " "}, {"id": "y", "vec": None})
    assert (details(harness), harness.predictions[-2] | {"id": "y"}) == ([], harness.predictions[-1])


def test_a_column_is_read_as_its_values_are_one_by_one():
    field, values = VectorField(), [event(number, 384)["vec"] for number in range(50)]
    values += [[0] * 384, [10**30] * 384]
    assert field.read_all([None, *values]) == [None, *map(field.read, values)]


def test_an_odd_first_record_fixes_nothing():
    harness = Harness(CONFIG)
    harness.send(event(0, 9), *map(event, range(1, 30)), event(30, 9))
    assert details(harness) == ["`vec` has a length of 9, and must have a length of 4"]
    assert harness.predictions[-1]["status"] == "ok"


@pytest.mark.parametrize("seed", range(6))
def test_batches_change_nothing_while_the_length_is_settling(seed):
    random, messages = np.random.default_rng(seed), []
    for number in range(40):
        messages.append(event(number, int(random.choice([4, 5])), labelled=random.random() < 0.2))
        if random.random() < 0.6:  # late, early or withdrawn
            messages.append(label(int(random.integers(number + 3)), ["a", "b", None][random.integers(3)]))
    whole, cut = Harness(CONFIG), Harness(CONFIG)
    whole.send(*messages)
    for message in messages:
        cut.send(message)
    assert details(whole)
    assert (whole.predictions, details(whole), whole.digest) == (cut.predictions, details(cut), cut.digest)


def test_replicas_that_began_with_different_lengths_come_to_one():
    one, other = (Harness(CONFIG, track_changes=True) for _ in range(2))
    one.send(*(event(number, 5) for number in range(3)))
    other.send(*map(event, range(10, 14)))
    updates = one.engine.take_updates()
    one.engine.replay_updates(other.engine.take_updates())
    other.engine.replay_updates(updates)
    assert one.digest == other.digest
    for replica in (one, other):
        replica.send(event(20, 5), event(21))
        assert details(replica) == ["`vec` has a length of 5, and must have a length of 4"]


def test_a_length_that_memory_has_no_room_for_is_a_dead_letter_that_names_the_limit():
    harness = Harness(CONFIG | {"limits": {"model_bytes": 2**20}})
    harness.send(event(0, 1000), event(1))
    assert len(harness.predictions) == 1
    assert "limits.model_bytes" in details(harness)[0]


def test_a_request_is_explained_and_held_to_the_length():
    harness = Harness(CONFIG)
    harness.send(*map(event, range(30)))
    answer = json.loads(harness.engine.predict(json.dumps(event(31)).encode(), "tokens"))
    assert (list(answer["sensors"]), answer["tokens"]) == (["vec.discriminant"], [])
    fused = gamma_opt([list(answer["sensors"]["vec.discriminant"].values())], list(answer["prior"].values()))
    assert list(answer["probabilities"].values()) == pytest.approx(fused, abs=1e-5)
    with pytest.raises(BadMessageError, match="length of 2, and must have a length of 4"):
        harness.engine.predict(json.dumps(event(31, 2)).encode())


def test_the_classifier_takes_arrays_and_answers_as_the_daemon_does():
    harness, model = Harness(CONFIG), FusedClassifier(CONFIG["fields"])
    harness.send(*map(event, range(31)))
    for each in map(event, range(30)):
        model.learn_one({"vec": np.array(each["vec"])}, each["label"])
    wanted = harness.predictions[-1]["probabilities"]
    assert model.predict_proba_one(event(30)) == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(ValueError, match="length of 2, and must have a length of 4"):
        model.learn_one({"vec": np.ones(2, np.float32)}, "a")
