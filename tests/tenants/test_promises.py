"""Batching, restarts, replicas, corrections and limits, with tenants."""

import random
from itertools import chain

import numpy as np
import pytest

from streamnb.config import parse_config
from streamnb.engine import warm_up
from streamnb.errors import StateError, UsageError
from streamnb.model.dropping import drop_class
from streamnb.model.tenants.entries import put_entries
from streamnb.model.tenants.kernel import run_layers
from streamnb.model.tenants.pull import plan_steps
from tests.model.rig import assert_same_state
from tests.tenants.support import Tenants, events, label_of, unlabelled

MANY = ("a", "b", "strict", "strict", "inverted", "inverted", None, *map(str, range(6)))
CONFIGS = [
    {},
    {"limits": {"tenants": 6}},
    {"limits": {"model_bytes": 60_000}},
    {"model": {"half_life_examples": 100}},
    {"model": {"fusion": "plain"}, "output": {"explain": "tokens"}},
]


def with_late_labels(count):
    draw, stream, messages = random.Random(2), events(count, tenants=MANY), []
    for number, event in enumerate(stream):
        messages.append(unlabelled(event))
        if number >= 5:
            messages.append(label_of(stream[number - 5]))
        if number > 20 and draw.random() < 0.15:
            messages.append(
                label_of(draw.choice(stream[number - 20 : number]), label=draw.choice(["ham", None]))
            )
    return messages


@pytest.mark.parametrize("config", CONFIGS)
def test_batching_changes_nothing(config):
    messages, whole, single = with_late_labels(400), Tenants(config), Tenants(config)
    whole.send(*messages)
    for message in messages:
        single.send(message)
    assert whole.predictions == single.predictions
    assert_same_state(whole.model.dump(), single.model.dump())


@pytest.mark.parametrize("config", CONFIGS)
def test_a_restart_changes_nothing(config):
    stream, whole, parts = events(600, tenants=MANY), Tenants(config), Tenants(config)
    whole.send(*stream)
    for start in range(0, 600, 150):
        parts = Tenants(config, parts.model.dump())
        parts.send(*stream[start : start + 150])
    assert parts.predictions == whole.predictions[450:]
    assert_same_state(whole.model.dump(), parts.model.dump())


def test_replicas_that_learn_in_different_orders_come_to_the_same_counts():
    one, other, stream = Tenants(track_changes=True), Tenants(track_changes=True), events(800)
    for start in range(0, 800, 100):
        for rig, own in ((one, stream[start : start + 50]), (other, stream[start + 50 : start + 100])):
            rig.send(*own, label_of(own[3], label=None), label_of(own[9], label="ham"))
        first, second = one.engine.take_updates(), other.engine.take_updates()
        one.engine.replay_updates(second)
        other.engine.replay_updates(first)
    assert one.digests == other.digests and one.sizes.withheld_labels > 50
    assert one.spam("garden digest", "strict") == pytest.approx(
        other.spam("garden digest", "strict"), abs=0.1
    )


@pytest.mark.parametrize("at_once", [True, False])
def test_withdrawn_labels_leave_nothing_in_either_model(at_once):
    rig, wanted, later = Tenants(), Tenants(), events(500, 1, (*MANY, "new"), 300)
    for each in (rig, wanted):
        each.send(*events(300))
    changes = [label_of(event, label="ham") for event in later[::3]]
    parts = [later, changes, [label_of(event, label=None) for event in later]]
    for part in [list(chain(*parts))] if at_once else parts:
        rig.send(*part)
    assert rig.digests == wanted.digests and rig.sizes[:1] == wanted.sizes[:1]
    assert rig.sizes.size_bytes == wanted.sizes.size_bytes
    assert rig.sizes.withheld_labels > wanted.sizes.withheld_labels + 50


def test_a_label_belongs_to_its_events_tenant():
    rig = Tenants()
    rig.send({"id": 1, "label": "spam", "tenant": ["wrong"]}, {"id": 1, "text": "hi", "tenant": "a"})
    rig.send({"id": 2, "text": "hi", "tenant": "a"}, {"id": 2, "label": "ham", "tenant": "b"})
    assert [(each.name, each.labels) for each in rig.model.tenants.largest(9)] == [("a", 2)]
    assert not rig.dead_letters


def test_names_are_taken_as_users_write_them():
    rig, long = Tenants({"input": {"tenant": "account.id"}}), "x" * 100_000
    names = [42, "42", 42.0, "Acme", "acme", 'é\n"{', long, long + "y", None, "", True, 1.5, {}]
    rig.send(*({"text": "hi", "label": "ham", "account": {"id": name}} for name in names), {"text": "hi"})
    assert sorted(each.labels for each in rig.model.tenants.largest(9)) == [1, 1, 1, 1, 1, 3]
    assert rig.reasons == ["wrong_type"] * 3 and "`account.id`" in rig.dead_letters[0].detail
    assert rig.sizes.size_bytes < 5000
    assert Tenants(state=rig.model.dump()).digests == rig.digests


def test_the_tenant_cannot_be_the_label():
    with pytest.raises(UsageError, match=r"input\.tenant"):
        Tenants({"input": {"tenant": "label"}})


def test_at_the_limit_the_idlest_tenant_falls_back_to_the_shared_model():
    rig = Tenants({"limits": {"tenants": 3}})
    rig.send(*events(300, tenants=["a", "b", "strict"]))
    rig.send(*events(10, 1, "ab", 300))
    assert rig.spam("garden digest", "strict") > 0.9
    rig.send(*events(1, 1, "c", 400))
    assert {each.name for each in rig.model.tenants.largest(9)} == {"a", "b", "c"}
    assert rig.spam("garden digest", "strict") == rig.spam("garden digest")
    assert rig.sizes.evicted == {"tenants": 1, "model_bytes": 0}
    lowered = Tenants({"limits": {"tenants": 1}}, rig.model.dump())
    assert [each.name for each in lowered.model.tenants.largest(9)] == ["c"]


def test_model_bytes_bounds_the_whole():
    rig, draw = Tenants({"limits": {"model_bytes": 400_000}}), random.Random(0)
    for batch in range(40):
        texts = (" ".join(f"w{draw.randrange(10**6)}" for _ in range(8)) for _ in range(50))
        rig.send(
            *(
                {"text": text, "tenant": f"{batch}.{draw.random()}", "label": draw.choice("xy")}
                for text in texts
            )
        )
        assert rig.model.sizes().table_bytes <= 400_000
    assert rig.sizes.evicted["model_bytes"] + rig.sizes.tenants == 2000 and 100 < rig.sizes.tenants < 400
    assert min(float(each.name.partition(".")[0]) for each in rig.model.tenants.largest(999)) > 30


def test_one_huge_tenant_loses_its_own_tokens_and_evicts_nobody():
    rig, draw = Tenants({"limits": {"model_bytes": 400_000}}), random.Random(0)
    rig.send(*events(100, tenants="abc"))
    texts = (" ".join(f"w{draw.randrange(10**6)}" for _ in range(30)) for _ in range(600))
    rig.send(*({"text": text, "tenant": "huge", "label": draw.choice(["ham", "spam"])} for text in texts))
    assert rig.sizes.tenants == 4 and 100_000 < rig.sizes.size_bytes <= 200_000


def test_adding_and_removing_tenants_keeps_the_model(caplog):
    before = Tenants({"input": {}}, track_changes=True)
    before.send(*events(300, tenants="abc"))
    assert not [name for name in before.model.dump().arrays if "tenant" in name]
    added = Tenants(state=before.model.dump(), track_changes=True)
    assert added.digest == before.digest and added.spam("win", "a") == before.spam("win")

    later = events(300, 1, first=300)
    added.send(*later)
    removed = Tenants({"input": {}}, added.model.dump())
    assert "the tenants' layers are dropped" in caplog.text
    assert removed.digest == added.digest and removed.spam("win", "strict") == added.spam("win")

    # The journal still says which labels the shared model never counted.
    follower = Tenants({"input": {}}, before.model.dump())
    follower.engine.replay_updates(added.engine.take_updates())
    assert follower.digest == added.digest and added.sizes.withheld_labels > 20


def test_a_removed_field_leaves_the_layers():
    rig = Tenants({"fields": {"extra": "tokens", "text": "text"}})
    rig.send(*(event | {"extra": [event["id"]]} for event in events(400)))
    narrower = Tenants(state=rig.model.dump())
    assert narrower.sizes.size_bytes < rig.sizes.size_bytes
    assert narrower.spam("weekly garden digest", "strict") > 0.9 > narrower.spam("weekly garden digest", "a")


@pytest.mark.parametrize("into", ["spam", None])
def test_a_dropped_class_leaves_the_layers(into):
    rig, stream = Tenants(), events(600)
    rig.send({"text": "zebra", "label": "junk"})
    rig.send(
        *(
            each | {"label": "junk"} if each["label"] == "spam" and at % 2 else each
            for at, each in enumerate(stream)
        )
    )
    after = Tenants(state=drop_class(rig.model.dump(), "junk", into, 1))
    assert after.sizes.size_bytes < rig.sizes.size_bytes
    assert after.spam("weekly garden digest", "strict") > 5 * after.spam("weekly garden digest", "a")
    assert after.spam("see you at dinner", "strict") < 0.2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("entry_labels", 9),
        ("entry_counts", -1),
        ("records", -5),
        ("records", 1e300),
        ("name_bytes", 99),
        ("totals", np.nan),
    ],
)
def test_damaged_tenants_are_refused(name, value):
    rig = Tenants()
    rig.send(*events(60))
    state = rig.model.dump()
    state.arrays[f"tenants.{name}"][-1] = value
    with pytest.raises(StateError):
        Tenants(state=state)


def test_every_field_type_together_follows_the_journal_and_is_withdrawn_exactly():
    fields = {"raw": "email", "size": "number", "kind": "category", "vector": "vector", "guess": "posterior"}
    config, draw = {"fields": fields, "output": {"explain": "tokens"}}, random.Random(0)
    rig, follower = Tenants(config, track_changes=True), Tenants(config)
    stream = [
        each
        | {"raw": f"From: a@b.example\nSubject: {each['text']}\n\n{each['text']}\n", "size": draw.random()}
        | {"kind": each["text"][0], "vector": [draw.random(), 1.0], "guess": {"ham": 0.5, "spam": 0.5}}
        for each in events(300)
    ]
    rig.send(*stream)
    follower.engine.replay_updates(rig.engine.take_updates())
    assert follower.digests == rig.digests and rig.sizes.withheld_labels > 0 and not rig.dead_letters
    rig.send(*(label_of(each, label=None) for each in stream))
    assert rig.digests == Tenants(config).digests and rig.sizes.size_bytes == 0


@pytest.mark.parametrize("classes", [[], ["ham", "spam"]])
def test_warming_up_leaves_no_kernel_of_the_tenants_to_compile(classes):
    config = {"input": {"tenant": "tenant"}, "model": {"classes": classes}}
    warm_up(parse_config(config))
    kernels = [each.__wrapped__ for each in (put_entries, plan_steps, run_layers)]
    compiled = [len(each.signatures) for each in kernels]
    Tenants(config).send(*with_late_labels(200))
    assert all(compiled) and [len(each.signatures) for each in kernels] == compiled
