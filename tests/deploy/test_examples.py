import json
import re
import subprocess
import sys

import pytest

from streamnb.config import load_config
from streamnb.engine import Engine
from tests.deploy.support import EXAMPLES, running
from tests.support import batch_of, real_sentence_model


@pytest.mark.parametrize("name", ["spam", "sentiment", "sensors"])
def test_a_config_fits_the_message_that_it_shows(name):
    path = EXAMPLES / f"{name}.toml"
    shown = re.search(r'\{"id".*?\}+', path.read_text())[0]
    config = load_config(path)
    if name == "sentiment":
        assert config.fields["text"].embed == real_sentence_model()
    outcome = Engine(config).process(batch_of([shown.encode()]))
    assert outcome.dead_letters == []
    assert list(json.loads(outcome.predictions[0])["probabilities"]) == config.model.class_names
    assert all(f'"{key}"' in shown for field in config.fields for key in field.split("."))


def test_the_producer_puts_a_correction_in_its_labels_partition(broker):
    topic = broker.topic(partitions=3)
    labels = [{"id": number, "label": label} for label in ("spam", "ham") for number in range(20)]
    lines = "".join(json.dumps(label) + "\n\n" for label in labels)
    command = [sys.executable, EXAMPLES / "producer.py", broker.servers, topic]
    subprocess.run(command, input=lines, text=True, check=True)
    places = {(record.json["id"], record.partition) for record in broker.read(topic, 40)}
    assert sorted(number for number, _ in places) == list(range(20))
    assert {partition for _, partition in places} == {0, 1, 2}


def test_the_consumer_shows_no_aborted_prediction(broker):
    topic = broker.topic()
    producer = broker.producer(**{"transactional.id": topic})
    producer.init_transactions()
    for name, end in (("aborted", producer.abort_transaction), ("kept", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(
            topic, json.dumps({"id": name, "prediction": "ham", "probability": 0.9, "status": "ok"})
        )
        producer.flush()
        end()
    command = [sys.executable, EXAMPLES / "consumer.py", broker.servers, topic]
    with running(command, stdout=subprocess.PIPE, text=True) as consumer:
        assert consumer.stdout.readline() == "'kept' 'ham' 0.9 ok\n"
