from itertools import product

import yaml

from deploy.grafana.build import DASHBOARD_FILE, dashboard_json
from tests.deploy.support import dashboard, dashboard_queries, run_tool

# A minute's increase on a busy and on a quiet replica: a mean of their ratios is far from the truth.
INCREASES = {
    "judged_total": (900, 100),
    "correct_total": (855, 20),
    "real_judged_total": (10, 30),
    "real_correct_total": (9, 1),
    'baseline_correct_total{baseline="majority"}': (700, 50),
    'confusion_total{label="ham", prediction="ham"}': (680, 20),
    'confusion_total{label="ham", prediction="spam"}': (20, 30),
    'confusion_total{label="spam", prediction="ham"}': (25, 50),
    'confusion_total{label="spam", prediction="spam"}': (175, 0),
    "log_loss_sum": (90, 160),
    "log_loss_count": (900, 100),
    'calibration_judged_total{bin="0.6"}': (100, 100),
    'calibration_correct_total{bin="0.6"}': (70, 20),
    'calibration_probability_total{bin="0.6"}': (55, 55),
    'calibration_judged_total{bin="1.0"}': (800, 0),
    'calibration_correct_total{bin="1.0"}': (785, 0),
    'calibration_probability_total{bin="1.0"}': (775, 0),
    "tenants": (30, 29),
    "withheld_tenants": (2, 2),
    'evicted_tenants_total{limit="tenants"}': (60, 30),
    'evicted_tenants_total{limit="model_bytes"}': (60, 30),
    "withheld_labels_total": (180, 180),
}
EXPECTED = {
    ("Accuracy", "accuracy"): {"{}": 0.875},
    ("Real and assumed labels", "real labels"): {"{}": 0.25},
    ("Baselines", "{{baseline}}"): {'{baseline="majority"}': 0.75},
    ("Precision and recall", "recall of {{label}}"): {
        '{label="ham"}': 700 / 750,
        '{label="spam"}': 175 / 250,
    },
    ("Precision and recall", "precision of {{prediction}}"): {
        '{prediction="ham"}': 700 / 775,
        '{prediction="spam"}': 175 / 225,
    },
    ("Tenants", "with labels"): {"{}": 300},
    ("Tenants", "withheld"): {"{}": 20},
    ("Tenants evicted and labels withheld", "evicted tenants"): {"{}": 2},
    ("Tenants evicted and labels withheld", "withheld labels"): {"{}": 3},
    ("Loss", "log-loss"): {"{}": 0.25},
    ("Calibration error", "error"): {"{}": (20 + 10) / 1000},
    ("Reliability", ""): {
        '{bin="0.6", kind="claimed"}': 0.55,
        '{bin="0.6", kind="right"}': 0.45,
        '{bin="1.0", kind="claimed"}': 775 / 800,
        '{bin="1.0", kind="right"}': 785 / 800,
    },
}


def test_the_committed_file_is_what_the_script_builds():
    assert DASHBOARD_FILE.read_text() == dashboard_json(), "run: python -m deploy.grafana.build"


def test_panels_tile_the_grid():
    boxes = [panel["gridPos"] for panel in dashboard()["panels"]]
    cells = [
        cell
        for box in boxes
        for cell in product(range(box["y"], box["y"] + box["h"]), range(box["x"], box["x"] + box["w"]))
    ]
    assert sorted(cells) == list(product(range(boxes[-1]["y"] + boxes[-1]["h"]), range(24)))


def test_every_query_goes_to_the_chosen_data_source():
    board = dashboard()
    assert [variable["name"] for variable in board["templating"]["list"]] == [
        "datasource",
        "job",
        "smoothing",
    ]
    panels = [panel for panel in board["panels"] if panel["type"] != "row"]
    sources = [part["datasource"]["uid"] for panel in panels for part in (panel, *panel["targets"])]
    assert set(sources) == {"${datasource}"}


def test_figures_are_those_of_all_the_replicas_of_one_job(tmp_path):
    def series(name, job, instance, increase):
        metric, _, labels = name.rstrip("}").partition("{")
        return {
            "series": f'streamnb_{metric}{{job="{job}", instance="{instance}", {labels}}}',
            "values": f"0+{increase}x10",
        }

    inputs = [series(name, "other", 0, 5000) for name in INCREASES]
    inputs += [series(name, "spam", *each) for name, pair in INCREASES.items() for each in enumerate(pair)]
    queries = dashboard_queries("spam", "5m")
    checks = [
        {
            "expr": f"round(1e6 * ({queries[name]}))",  # promtool compares exactly
            "eval_time": "10m",
            "exp_samples": [{"labels": key, "value": round(1e6 * value)} for key, value in samples.items()],
        }
        for name, samples in EXPECTED.items()
    ]
    file = tmp_path / "dashboard.test.yml"
    file.write_text(
        yaml.dump({"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]})
    )
    assert "SUCCESS" in run_tool("promtool", "test", "rules", file)
