"""How stored state and pickled classifiers are taken up again, by the release and by today's code alike."""

import json
import math
from pathlib import Path

import pytest

from tests.release.samples import DEFAULT_FIELDS, MESSAGES_AFTER, example, features
from tests.support import run_cli

FIXTURES = Path(__file__).with_name("v0_1_0")

NUMBERS_AFTER = range(200, 220)  # the examples that a pickled classifier goes on with

EXACT = 1e-9
CLOSE = 0.05  # for default models, to which a later release may add sensors or bring a better fusion


def released(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def run_messages(name, state, messages):
    """The predictions and the dead letters of one file run on a state folder."""
    dead_letters = state.with_name("dead.jsonl")
    flags = ["--config", FIXTURES / name / "config.toml", "--state", state, "--dead-letter", dead_letters]
    lines = "".join(json.dumps(message) + "\n" for message in messages)
    done = run_cli("run", "--input", "-", "--output", "-", *flags, input=lines)
    assert done.returncode == 0, done.stderr
    letters = map(json.loads, dead_letters.read_text().splitlines())
    dead_letters.unlink()
    return {
        "predictions": list(map(json.loads, done.stdout.splitlines())),
        "dead_letters": [[each["reason"], each["position"], each["original"]] for each in letters],
    }


def shown(*arguments, state=""):
    done = run_cli("model", "show", "--json", *arguments, env={"STREAMNB_STATE": str(state)})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def with_witnesses(messages):
    """Each message after records that have its time and change nothing: one alone moves no time."""
    return [
        each
        for message in messages
        for each in [*[{"id": "none", "label": None, "at": message["at"]}] * 16, message]
    ]


def go_on_from_state(name, state):
    return run_messages(name, state, with_witnesses(MESSAGES_AFTER)) | {"model": shown(state=state)}


def go_on_from_export(name, state):
    flags = ["--config", FIXTURES / name / "config.toml", "--state", state]
    done = run_cli("model", "import", FIXTURES / name / "exported.model", *flags)
    assert done.returncode == 0, done.stderr
    return run_messages(name, state, MESSAGES_AFTER[:5])["predictions"]


def go_on_from_classifier(classifier, form):
    """Predict and learn, and take back examples that were learned before the pickle was made."""
    probabilities = []
    for number in NUMBERS_AFTER:
        x, y = features(number, form)
        probabilities.append(classifier.predict_proba_one(x))
        classifier.learn_one(x, y)
        if number % 5 == 0:
            classifier.unlearn_one(*features(number - 200, form))
    return {"probabilities": probabilities, "class_counts": classifier.class_counts}


def assert_agree(numbers, found, wanted, is_exact):
    """Each example's probabilities by class. Only what was nearly a tie may go to another class.

    The release left a missing field out, and the default fusion imputes it. So such an answer may differ, and
    is held only by the log-loss of all.
    """
    loss_now = loss_then = 0.0
    for number, now, then in zip(numbers, found, wanted, strict=True):
        event, label = example(number)
        if is_exact:
            assert now == pytest.approx(then, rel=EXACT, abs=0)
            continue
        if len(event) == len(DEFAULT_FIELDS):
            assert now == pytest.approx(then, abs=CLOSE)
            assert then[max(now, key=now.get)] >= max(then.values()) - CLOSE
        loss_now, loss_then = loss_now - math.log(now[label]), loss_then - math.log(then[label])
    assert loss_now <= loss_then * (1 + CLOSE)
