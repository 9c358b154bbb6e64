"""`init` on a topic of framed records."""

import tomllib

import pytest
from confluent_kafka.serialization import MessageField

from streamnb.config import parse_config
from tests.analysis.support import command, messages
from tests.kafka.clients import on_a_real_client
from tests.registry.writers import avro, record_schema, sms_writers


@on_a_real_client
@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_framed_events_and_feedback_with_a_framed_key(cluster, client, registry, tmp_path, kind):
    events, feedback, rows = cluster.topic(), cluster.topic(), messages(100)
    cluster.produce(events, list(map(sms_writers(registry, kind)[0], rows)))
    verdict = avro(registry, record_schema("Report", verdict="string"))
    key = avro(registry, record_schema("Key", message="string"), field=MessageField.KEY)
    cluster.produce(feedback, [verdict({"verdict": "spam"}, key=key({"message": "m7"}).value)])
    (tmp_path / "c.toml").write_text(f'kafka.client = "{client}"\nregistry.url = "{registry.url}"')
    text = command(
        "init", cluster.url(events), "--labels", cluster.url(feedback), "--config", tmp_path / "c.toml"
    )
    config = parse_config(tomllib.loads(text))
    assert (config.input.id, config.input.label, list(config.fields)) == ("id", "label", ["text"])
    assert (config.labels.id, config.labels.label) == ("$key.message", "verdict")
    assert (config.kafka.client, config.registry.url) == (client, registry.url)
