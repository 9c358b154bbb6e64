"""Records that make decoding or scoring fail, and failures that are no record's."""

import pytest

from streamnb.config import Config
from streamnb.engine.codec.decoding import Decoder
from streamnb.errors import BadMessageError, RecordError, StreamnbError
from streamnb.fields.text import TextField
from streamnb.model.features import normalise
from streamnb.model.model import Model
from streamnb.monitor.catalog import Metric
from streamnb.monitor.observer import Monitor
from tests.engine.harness import Harness, event, label
from tests.support import batch_of

CONFIG = {"fields": {"text": {"type": "text", "strip_html": True}}}
GOOD = [event(n, f"word{n % 5} more", label="ab"[n % 2]) for n in range(30)] + [label(3, "a"), label(4, None)]
BAD = event("bad", "poison", label="new class")
MIXED = [BAD, *GOOD[:11], BAD, BAD, *GOOD[11:], BAD]
PLACES = {
    "decoding": (TextField, "read_all"),
    "preparing": (normalise, "strip_html"),
    "scoring": (Model, "_run_slice"),
}


def fail_in(monkeypatch, place, error=None, sign="poison"):
    """Raise after the real work, so that a model is left half updated."""
    owner, name = PLACES[place]
    real = getattr(owner, name)

    def failing(*arguments):
        result = real(*arguments)
        if any(sign in str(each) for each in arguments if isinstance(each, str | list | dict)):
            raise error or KeyError("oops")
        return result

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(("place", "screen"), [("decoding", False), ("preparing", False), ("scoring", True)])
def test_the_rest_of_the_batch_gives_what_it_would_have_alone(monkeypatch, place, screen):
    clean, mixed = Harness(CONFIG), Harness(CONFIG | {"input": {"screen": screen}})
    clean.send(*GOOD)
    fail_in(monkeypatch, place)
    mixed.send(*MIXED)
    assert (mixed.predictions, mixed.digest) == (clean.predictions, clean.digest)
    assert mixed.engine.sizes() == clean.engine.sizes()
    assert mixed.reasons == ["internal_error"] * 4
    assert [letter.position for letter in mixed.dead_letters] == ["test:1", "test:13", "test:14", "test:36"]
    assert all(b"poison" in each.original and "KeyError" in each.detail for each in mixed.dead_letters)


def test_an_engine_that_has_begun_to_change_names_the_record_and_does_not_go_on(monkeypatch):
    fail_in(monkeypatch, "scoring")
    with pytest.raises(RecordError, match=r"test:3 cannot be used.*KeyError.*`input\.screen = true`"):
        Harness(CONFIG).send(*GOOD[:2], BAD)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(28, "full"), StreamnbError("no registry")], ids=repr
)
def test_a_fault_of_the_surroundings_is_never_a_records(monkeypatch, place, error):
    fail_in(monkeypatch, place, error)
    with pytest.raises(type(error)) as raised:
        Harness(CONFIG).send(*MIXED)
    assert raised.value is error


def test_nor_is_an_error_that_such_a_fault_caused(monkeypatch):
    error = RuntimeError("cannot load")
    error.__cause__ = OSError(5, "input/output error")
    fail_in(monkeypatch, "decoding", error)
    with pytest.raises(RuntimeError):
        Harness(CONFIG).send(*MIXED)


@pytest.mark.parametrize("screen", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_nor_is_a_failure_that_every_record_would_have(monkeypatch, place, screen):
    fail_in(monkeypatch, place, sign="")
    with pytest.raises(KeyError):
        Harness(CONFIG | {"input": {"screen": screen}}).send(BAD)


def test_a_failure_that_does_not_come_again_rejects_nothing(monkeypatch):
    real, errors = Decoder.decode, [KeyError("once")]

    def decode(*arguments):
        if errors:
            raise errors.pop()
        return real(*arguments)

    monkeypatch.setattr(Decoder, "decode", decode)
    harness = Harness(CONFIG)
    harness.send(*GOOD)
    assert (len(harness.predictions), harness.reasons) == (30, [])


def test_those_who_only_look_at_a_record_are_not_stopped_by_it(monkeypatch):
    fail_in(monkeypatch, "decoding")
    engine = Harness(CONFIG | {"input": {"time": "at"}}).engine
    values = batch_of([event(1, at=5), BAD | {"at": 6}]).values
    assert engine.times_of(values) == [5, None]
    with pytest.raises(BadMessageError, match="KeyError"):
        engine.predict(values[1])


def test_it_is_logged_and_counted_though_it_has_a_sink(monkeypatch, caplog):
    fail_in(monkeypatch, "preparing")
    batch, monitor = batch_of([b"no json", BAD]), Monitor(Config())
    monitor.committed(batch, Harness(CONFIG).process(batch), {})
    assert "rejected test:2 (internal_error)" in caplog.text and "test:1" not in caplog.text
    assert (Metric.REJECTED, 1, ("internal_error",)) in [sample[:3] for sample in monitor.samples()]
