"""The README's and the tutorials' commands, as they are written, but for ports and the names of topics."""

import json
import os

import pytest

from tests.deploy.support import find_tool, run_tool
from tests.docs.transcripts import Step, code_blocks, follow, matches, steps_of
from tests.kafka.cluster import unique
from tests.support import free_port

SHADOW = "docs/how-to/shadow-group.md"


@pytest.fixture
def address():
    find_tool("curl")
    return f"127.0.0.1:{free_port()}"


def test_the_readme(tmp_path, broker, address):
    prefix = unique("readme")
    for topic in ("events", "labels", "predictions"):
        broker.topic(name=f"{prefix}-{topic}", partitions=3)  # as the Compose file makes them
    renamed = {
        "localhost:9464": address,
        "localhost:9092([/ ])": rf"{broker.servers}\g<1>{prefix}-",
        "--group spam": f"--group {prefix}",
    }
    follow(steps_of("README.md"), tmp_path, renamed, {"STREAMNB_HTTP": address})


def test_the_file_tutorial(tmp_path):
    follow(steps_of("docs/tutorials/file.md"), tmp_path)
    assert (tmp_path / "try-file/report.html").exists()


def test_the_http_tutorial(tmp_path, address):
    steps = steps_of("docs/tutorials/http.md")
    follow(steps, tmp_path, {"localhost:9464": address}, {"STREAMNB_HTTP": address})


def test_the_kafka_tutorial(tmp_path, broker, address):
    sequel = [SHADOW] if os.environ.get("STREAMNB_TEST_SHADOW") else []  # it doubles the time
    renamed = {r"\bsms\b": unique("sms"), "localhost:9092": broker.servers, "127.0.0.1:9465": address}
    follow(steps_of("docs/tutorials/kafka.md", *sequel), tmp_path, renamed, {"STREAMNB_HTTP": address})


def test_the_shadows_queries_give_a_figure_for_each_job(tmp_path):
    [queries] = code_blocks(SHADOW, "promql")
    series = [
        {"series": f'streamnb_{name}{{job="{job}"}}', "values": f"0+{step}x60"}
        for job, part in (("live", 1), ("shadow", 2))
        for names in (("log_loss_sum", "log_loss_count"), ("real_correct_total", "real_judged_total"))
        for name, step in zip(names, (part, 4), strict=True)
    ]
    samples = [{"labels": '{job="live"}', "value": 0.25}, {"labels": '{job="shadow"}', "value": 0.5}]
    checks = [{"expr": query, "eval_time": "1h", "exp_samples": samples} for query in queries.splitlines()]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / "test.yml")


@pytest.mark.parametrize("step", [Step("echo ham\n", "spam\n"), Step("echo ham\n", ""), Step("false\n", "")])
def test_a_page_that_is_wrong_fails(tmp_path, step):
    with pytest.raises(AssertionError):
        follow([step], tmp_path)


def test_an_ellipsis_spans_lines_only_on_a_line_of_its_own():
    assert matches("a…\n…\nd\n", "ab\nc\nc\nd")
    assert not matches("a…d\n", "ab\nd\n")
