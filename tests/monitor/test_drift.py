import numpy as np
import pytest

from streamnb.monitor.metrics import drift
from streamnb.monitor.metrics.drift import DriftDetector
from tests.monitor.support import Rig, labelled_events
from tests.support import shared_rows

OPPOSITE = {"ham": "spam", "spam": "ham"}


def losses(error_rates, seed=0):
    """Of a calibrated model whose error rate follows the given curve."""
    wrong = np.random.default_rng(seed).random(len(error_rates)) < error_rates
    return -np.log(np.where(wrong, error_rates, 1 - error_rates))


def flipped(events):
    return [event | {"label": OPPOSITE[event["label"]]} for event in events]


@pytest.mark.parametrize(
    "stream", [lambda: labelled_events(4000), lambda: shared_rows("sms_spam")], ids=["made up", "sms"]
)
@pytest.mark.parametrize("flip", [1000, 1600, 2500, 3000])
def test_flipping_the_labels_raises_drift(caplog, stream, flip):
    rig, events = Rig(), stream()
    rig.feed(events[:flip])
    assert rig.scrape()("drifts_total") == 0
    rig.feed(flipped(events[flip : flip + 500]))
    assert rig.scrape()("drifts_total") == 1
    assert rig.scrape()("last_drift_timestamp_seconds") == rig.now
    (line,) = [record for record in caplog.records if record.message.startswith("drift")]
    assert line.loss_after > 1.5 * line.loss_before


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "error_rates",
    [np.full(200_000, 0.02), np.full(200_000, 0.3), np.geomspace(0.5, 0.005, 100_000)],
    ids=["good", "poor", "improving"],
)
def test_a_steady_or_improving_stream_is_no_alarm(error_rates, seed):
    assert DriftDetector().add(losses(error_rates, seed)) == []


def test_a_slow_decline_is_drift():
    assert DriftDetector().add(losses(np.geomspace(0.01, 0.2, 100_000)))


def test_a_few_confident_mistakes_are_no_alarm():
    stream = losses(np.full(20_000, 0.01))
    stream[5000::1000] = 34.5
    assert DriftDetector().add(stream) == []


def test_batching_changes_nothing():
    stream = losses(np.repeat([0.02, 0.3, 0.02, 0.3], 3000))
    detector = DriftDetector()
    in_pieces = [found for piece in np.array_split(stream, 701) for found in detector.add(piece)]
    assert len(in_pieces) >= 2
    assert in_pieces == DriftDetector().add(stream)


def test_the_core_is_rivers_adwin():
    from river.drift import ADWIN

    public, core = ADWIN(**drift.ADWIN_SETTINGS), drift.AdaptiveWindowing(**drift.ADWIN_SETTINGS)
    for loss in losses(np.repeat([0.02, 0.4], 1000)):
        public.update(loss)
        assert core.update(loss) == public.drift_detected
        assert (core.get_total(), core.get_width()) == (public.total, public.width)
        if public.drift_detected:
            return
    pytest.fail("ADWIN detected nothing")
