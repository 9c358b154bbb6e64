"""What a tenant's labels do for it, and for the others."""

import json
import random

import numpy as np
import pytest

from streamnb.estimators import FusedClassifier
from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.sensors import limit_samples, size_samples
from tests.support import shared_rows
from tests.tenants import twin
from tests.tenants.support import Tenants, events, label_of, text_of, unlabelled

NEWS, HAM, SPAM = "weekly garden digest tips", "see you at dinner later", "claim free cash prize"


def gamma(prediction, without=()):
    prior = np.array(list(prediction["prior"].values()))
    said = [list(each.values()) for name, each in prediction["sensors"].items() if name not in without]
    return twin.softmax(np.log(prior) + (np.log(said) - np.log(prior)).sum(axis=0)) if said else prior


@pytest.mark.parametrize("classes", [["ham", "spam"], ["ham", "spam", "other"]])
def test_the_kernels_equal_their_twin(classes):
    fields = {"text": {"type": "text", "character_ngrams": 0}}
    rig = Tenants({"fields": fields, "model": {"classes": classes}, "output": {"explain": "sensors"}})
    draw, stream, messages = random.Random(1), events(900), []
    stream += [each | {"text": "win cash prize", "label": "spam"} for each in events(90, 1, ["a"], 900)]
    for number, event in enumerate(stream):
        if event["text"].startswith("see"):
            event["label"] = classes[-1]
        messages.append(event)
        if number % 7 == 6:
            messages.append(label_of(stream[number - draw.randrange(7)], label=None))
    rig.send(*messages)
    plain, predictions = twin.Layers(len(classes)), iter(rig.predictions)
    for message in messages:
        if "text" not in message:
            plain.withdraw(message["id"])
            continue
        found, label = next(predictions), classes.index(message["label"])
        wanted = plain.step(
            message["id"], message["tenant"], message["text"], gamma(found, ["tenant"]), label
        )
        np.testing.assert_allclose(list(found["probabilities"].values()), wanted, rtol=5e-3)
        np.testing.assert_allclose(list(found["probabilities"].values()), gamma(found), atol=1e-9)
    withheld = {name: tenant.withheld for name, tenant in plain.tenants.items() if name}
    assert {each.name: each.withheld_labels for each in rig.model.tenants.largest(9)} == withheld
    assert min(withheld["a"], withheld["inverted"]) > 10 and plain.tenants["strict"].ngram_labels


def test_one_tenants_newsletter_is_anothers_spam():
    rig = Tenants()
    rig.send(*events(600))
    assert rig.spam(NEWS, "strict") > 0.9 and rig.spam(HAM, "strict") < 0.1
    assert max(rig.spam(NEWS, "a"), rig.spam(NEWS)) < 0.1
    assert rig.spam(NEWS, "new") == rig.spam(NEWS)
    assert rig.sizes.tenants == 5  # scoring makes none


@pytest.mark.parametrize(
    ("field", "disputed", "spam", "ham"),
    [("category", "news", "x", "y"), ("number", 30.0, 1.0, 900.0), ("tokens", ["news"], ["x"], ["y"])],
)
def test_every_counted_field_type_has_a_layer(field, disputed, spam, ham):
    rig, draw = Tenants({"fields": {"text": field}}), random.Random(0)
    for _ in range(400):
        value, tenant = draw.choice([disputed, spam, ham]), draw.choice("abcd")
        is_spam = value == spam or (value == disputed and tenant == "a")
        rig.send({"text": value, "tenant": tenant, "label": "spam" if is_spam else "ham"})
    assert rig.spam(disputed, "a") > 0.9 > 0.3 > rig.spam(disputed, "b")
    assert rig.spam(ham, "a") < 0.1


def test_a_model_with_no_counted_field_still_learns_a_tenants_leaning():
    rig, draw = Tenants({"fields": {"text": {"type": "number", "models": ["gaussian"]}}}), random.Random(0)
    rows = [(draw.gauss(0, 1), draw.choice("abcd")) for _ in range(1500)]
    rig.send(*({"text": x, "tenant": t, "label": "spam" if x > 0.5 - (t == "a") else "ham"} for x, t in rows))
    assert rig.spam(0.0, "a") > 0.5 > rig.spam(0.0, "b")


def test_complaints_alone_do_not_turn_a_tenants_other_mail():
    rig, draw = Tenants(), random.Random(0)
    rig.send(*events(600, tenants="abcdef"))
    rig.send(*({"text": text_of("news", draw), "tenant": "x", "label": "spam"} for _ in range(60)))
    assert rig.spam(NEWS, "x") > 0.9 and rig.spam(SPAM, "x") > 0.9
    assert rig.spam(HAM, "x") < 0.1 and rig.spam(NEWS, "a") < 0.2


def test_complaints_count_where_silence_means_agreement():
    rig = Tenants({"labels": {"assume_predicted": True, "assume_after_seconds": 5}})
    rig.send(*events(300, tenants="abc"))
    for time, event in enumerate(events(200, 1, ["strict"], 300)):
        rig.send(unlabelled(event), time=time)
        if rig.predictions[-1]["prediction"] != event["label"]:
            rig.send(label_of(event), time=time)
    assert rig.spam(NEWS, "strict") > 0.8 and rig.spam(HAM, "strict") < 0.1


@pytest.mark.parametrize(
    "attack",
    [events(3000, 1, ["inverted"], 600), [{"text": "zebra the", "tenant": "x", "label": "spam"}] * 3000],
)
def test_a_flood_from_one_tenant_hardly_reaches_the_shared_model(attack):
    rig = Tenants()
    rig.send(*events(600, tenants="abcdef"), *attack)
    assert rig.model.learned == 3600 and sum(rig.counts.values()) < 700
    assert rig.spam(SPAM) > 0.9 and rig.spam(f"{HAM} the") < 0.1
    assert rig.sizes.withheld_tenants == 1 and rig.sizes.withheld_labels > 2900


@pytest.mark.parametrize("tenants", [["a"], ["a"] * 19 + ["inverted"], ["a"] * 3 + [None]])
def test_an_honest_tenant_with_most_labels_teaches_the_shared_model(tenants):
    rig = Tenants()
    rig.send(*events(800, tenants=tenants))
    assert rig.model.tenants.facts("a").withheld_labels == 0


@pytest.mark.parametrize("tenants", ["a", "abcdef"])
def test_the_shared_model_follows_a_change_that_all_make(tenants):
    rig, later = Tenants(), events(2500, 1, ["strict"], 300)
    rig.send(*events(300, tenants=tenants))
    rig.send(*(each | {"tenant": tenants[number % len(tenants)]} for number, each in enumerate(later)))
    assert rig.spam(NEWS) > 0.8 and not rig.sizes.withheld_tenants


def test_a_flood_does_not_make_a_model_with_a_half_life_forget():
    rig = Tenants({"model": {"half_life_examples": 200}})
    rig.send(*events(600, tenants="abcdef"), *events(3000, 1, ["inverted"], 600))
    assert rig.sizes.withheld_labels > 2900 and sum(rig.counts.values()) > 200
    assert rig.spam(SPAM) > 0.9 and rig.spam(HAM) < 0.1


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_first_tenant_does_not_keep_a_larger_one_out(is_forgotten):
    rig = Tenants()
    rig.send(*events(100, tenants=["inverted"]))
    if is_forgotten:
        rig.model.tenants.forget("inverted")
    rig = Tenants(state=rig.model.dump())
    rig.send(*events(900, 1, "a", 100))
    assert rig.model.tenants.facts("a").withheld_labels <= 170
    assert rig.spam(SPAM) > 0.9 and rig.spam(HAM) < 0.1


def test_a_subject_that_one_tenant_alone_sees_reaches_the_shared_model():
    rig, draw = Tenants(), random.Random(3)
    sms = [row | {"tenant": draw.choice("abcd")} for row in shared_rows("sms_spam")[:4000]]
    later = sms[2000:] + [row | {"tenant": "x"} for row in shared_rows("youtube_spam")]
    draw.shuffle(later)
    rig.send(*({key: row[key] for key in ("text", "tenant", "label")} for row in sms[:2000] + later))
    facts = rig.model.tenants.facts("x")
    assert 0 < facts.withheld_labels < facts.labels / 2 and not facts.is_withheld
    assert rig.spam("check out my channel and subscribe") > 0.9


def test_a_tenant_costs_what_it_has_taught():
    rig = Tenants()
    rig.send(*events(900, tenants=["a", "b", "c", "strict"]), *events(20, 1, ["late"], 900))
    sizes = {each.name: each.size_bytes for each in rig.model.tenants.largest(9)}
    assert sizes["late"] < 2000 and sizes["strict"] > 10 * sizes["late"]


def test_the_classifier_answers_as_the_engine(tmp_path):
    rig, model = Tenants(), FusedClassifier(tenant="tenant")
    rig.send(*events(300))
    for event in events(300):
        model.learn_one(unlabelled(event), event["label"])
    event = {"text": NEWS, "tenant": "strict"}
    wanted = json.loads(rig.engine.predict(json.dumps(event).encode(), "tokens"))
    model.save(tmp_path / "model")
    for each in (model, FusedClassifier.load(tmp_path / "model")):
        assert each.predict_proba_one(event) == pytest.approx(wanted["probabilities"])
        assert each.explain_one(event)["sensors"]["tenant"] == pytest.approx(wanted["sensors"]["tenant"])
        assert each.clone().config.input.tenant == "tenant"
    assert "tenant" not in model.explain_one({"text": NEWS})["sensors"]
    with pytest.raises(ValueError, match="`tenant` must be a string or an integer"):
        model.predict_one({"text": NEWS, "tenant": [1]})


def test_the_classifier_unlearns_for_a_tenant():
    model, draw = FusedClassifier(tenant="tenant"), random.Random(0)
    for event in events(400, tenants="abcx"):
        model.learn_one(event, event["label"])
    complaints = [{"text": text_of("news", draw), "tenant": "x"} for _ in range(30)]
    for event in complaints:
        model.learn_one(event, "spam")
    assert model.predict_one({"text": NEWS, "tenant": "x"}) == "spam"
    for event in complaints:
        model.unlearn_one(event, "spam")
    assert model.predict_one({"text": NEWS, "tenant": "x"}) == "ham"


def test_the_layer_is_a_reason_and_the_reasons_add_up():
    rig, stream = Tenants({"output": {"explain": "tokens"}}), events(400)
    rig.send(*stream[:300], *map(unlabelled, stream[300:]), *map(label_of, stream[300:]))
    rig.send(label_of(stream[0], label=None), {"text": NEWS, "tenant": "strict"})
    for prediction in rig.predictions[20:]:
        shares = sorted(prediction["probabilities"].values())
        weights = [reason["weight"] for reason in prediction["reasons"]]
        assert sum(weights) == pytest.approx(np.log(shares[1] / shares[0]), abs=1e-3)
    heaviest = rig.predictions[-1]["reasons"][0]
    assert (heaviest["kind"], heaviest["favours"]) == ("tenant", "spam")
    assert {reason["value"] for reason in rig.predictions[-1]["reasons"]} & set(NEWS.split())


def test_the_metrics_count_tenants_and_name_none():
    rig = Tenants({"limits": {"tenants": 4}})
    rig.send(*events(50, tenants=["gone"]), *events(400, 1, ["a", "b", "c", "inverted"], 50))
    samples = [*limit_samples(rig.engine.config), *size_samples(rig.engine.sizes())]
    found = {(sample.metric, *sample.labels): sample.value for sample in samples}
    assert found[Metric.TENANTS,] == found[Metric.TENANTS_LIMIT,] == 4
    assert found[Metric.EVICTED_TENANTS, "tenants"] == found[Metric.WITHHELD_TENANTS,] == 1
    assert found[Metric.WITHHELD_LABELS,] == 450 - sum(rig.counts.values()) > 50
    assert 0 < found[Metric.TENANT_BYTES,] < found[Metric.MODEL_BYTES,] < found[Metric.TENANT_CAPACITY,]
    assert "inverted" not in repr(found)


def test_two_equal_camps_that_share_no_spam_each_get_a_full_layer():
    rig, draw = Tenants(), random.Random(0)
    pairs = [
        (draw.choice(["ham", "ham", "spam", "news"]), draw.choice(["spam", "news"])) for _ in range(1500)
    ]
    rig.send(
        *(
            {"text": text_of(kind, draw), "tenant": own, "label": "spam" if kind == own else "ham"}
            for kind, own in pairs
        )
    )
    assert min(rig.spam(NEWS, "news"), rig.spam(SPAM, "spam")) > 0.95
    assert max(rig.spam(NEWS, "spam"), rig.spam(SPAM, "news")) < 0.05
