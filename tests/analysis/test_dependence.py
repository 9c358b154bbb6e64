import numpy as np
import pytest
from scipy.stats import multivariate_normal

from streamnb.analysis.audit.binning import ClassPermutations, prepare_sensor
from streamnb.analysis.audit.dependence import measure
from tests.analysis.support import normal_pairs


def measured(classes, first, second, significance=1e-3):
    labels = ClassPermutations(classes)
    sensors = (prepare_sensor(np.asarray(scores, float), labels, 1) for scores in (first, second))
    return measure(*sensors, labels, 1, significance)


def worked_example(events):
    """Labels, W1 and W2 in exactly their true shares."""
    rows, counts = [], []
    for label, prior, first_share, second_shares in [(1, 0.6, 0.1, (0.3, 0.4)), (0, 0.4, 0.3, (0.4, 0.5))]:
        for first, second in np.ndindex(2, 2):
            rows.append((label, first, second))
            counts.append(prior * abs(1 - first - first_share) * abs(1 - second - second_shares[first]))
    return np.repeat(rows, np.rint(np.multiply(counts, events)).astype(int), axis=0).T


def test_the_worked_example():
    found = measured(*worked_example(100_000))  # each grid is W1 × W2, absent first
    assert found.ratio == pytest.approx(np.array([[0.964, 1.040], [0.991, 1.110]]), abs=5e-4)
    assert found.j.second_widths[1] == pytest.approx(0.31)
    assert found.j_bar.second_widths[1] == pytest.approx(0.43)
    assert found.decisions_changed == 0
    true_odds = found.gamma_opt / (1 - found.gamma_opt) * found.ratio
    truth = np.array([[0.6923, 0.5912], [0.3750, 0.2857]])
    assert true_odds / (1 + true_odds) == pytest.approx(truth, abs=5e-5)
    assert found.corrected == pytest.approx(truth, abs=5e-3)


def test_the_copulas_have_uniform_margins():
    found = measured(*normal_pairs(3000, 0.7, -0.3, prior=0.3))
    for copula in (found.j, found.j_bar):
        assert copula.first_widths @ copula.density == pytest.approx(1)
        assert copula.density @ copula.second_widths == pytest.approx(1)


@pytest.mark.parametrize(("events", "prior", "shift"), [(100, 0.5, 1), (1000, 0.5, 0), (1000, 0.1, 4)])
def test_independent_sensors_raise_alarms_no_more_often_than_stated(events, prior, shift):
    runs = [measured(*normal_pairs(events, 0, 0, prior, shift, seed)) for seed in range(150)]
    assert np.mean([found.p_value < 0.05 for found in runs]) < 0.1
    assert sum(found.kind != "none" for found in runs) <= 1
    assert sum(found.decisions_changed > 0 or found.distance > 0 for found in runs) <= 1


def test_the_rest_being_a_mixture_of_classes_is_not_dependence():
    random = np.random.default_rng(0)
    classes = random.integers(0, 5, 8000)
    found = measured(classes, *(random.normal(size=(2, 8000)) + 1.5 * classes))
    assert (found.kind, found.decisions_changed) == ("none", 0)


@pytest.mark.parametrize("events", [600, 20_000])
@pytest.mark.parametrize(
    ("inside", "outside", "kind"),
    [
        (0.7, 0.7, "equal"),
        (-0.5, -0.5, "equal"),
        (1, 1, "equal"),
        (0.7, -0.7, "unequal"),
        (0, 0.7, "unequal"),
    ],
)
def test_equal_dependence_is_told_from_unequal(events, inside, outside, kind):
    found = measured(*normal_pairs(events, inside, outside))
    assert found.kind == kind
    assert found.correlations == pytest.approx((inside, outside), abs=0.12)


def test_unequal_dependence_with_no_correlation():
    classes, first, noise = normal_pairs(4000, 0, 0, shift=0)
    found = measured(classes, first, np.where(classes, 1, -1) * first**2 * 0.3 + noise - 0.6 * classes)
    assert found.kind == "unequal"
    assert found.correlations == pytest.approx((0, 0), abs=0.07)


@pytest.mark.parametrize(("inside", "outside", "shift"), [(0.7, 0.7, 1), (0.8, -0.8, 0.5), (0.7, 0, 1)])
def test_the_estimates_are_near_the_truth(inside, outside, shift):
    classes, first, second = normal_pairs(30_000, inside, outside, shift=shift)
    points = np.column_stack([first, second])

    def posterior(inside, outside):
        own = multivariate_normal([shift] * 2, [[1, inside], [inside, 1]]).pdf(points)
        return own / (own + multivariate_normal([0, 0], [[1, outside], [outside, 1]]).pdf(points))

    naive, truth, found = posterior(0, 0), posterior(inside, outside), measured(classes, first, second)
    assert found.distance == pytest.approx(np.mean((naive - truth) ** 2), rel=0.25)
    # Only reversals beyond doubt are counted. Those that are missed were near a toss-up, and cost little.
    changed = (naive > 0.5) != (truth > 0.5)
    assert 0.4 * changed.mean() <= found.decisions_changed <= changed.mean()
    assert found.accuracy_lost == pytest.approx(np.mean(changed * abs(2 * truth - 1)), abs=0.01)


def test_overconfidence_and_missing_values_are_not_dependence():
    classes, first, second = normal_pairs(4000, 0, 0)
    first[:1000] = second[500:1500] = np.nan
    found = measured(classes, 50 * first, second**3)
    assert (found.kind, found.examples, found.distance) == ("none", 2500, 0)
