"""TLS, SASL and ACLs against a real broker, and the settings that are passed on."""

import logging
import re
import time
from contextlib import closing

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from kafka.net.transport import KafkaTCPTransport

from streamnb.config import load_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients import connect
from streamnb.transport.kafka.clients.protocol import SizeLimits
from streamnb.transport.kafka.group import pipeline
from streamnb.transport.kafka.state import snapshot_topic
from streamnb.transport.kafka.state.model_store import GroupStore
from tests.kafka.clients import (
    REAL,
)
from tests.kafka.daemons import write_config
from tests.kafka.rig import ids, label, labelled
from tests.kafka.secured import KEY_PASSWORD, MUTUAL, PASSWORD, SASL_TLS, SCRAM, TLS, connect_with
from tests.support import ROOT, run_cli, wait_for


@pytest.fixture(params=REAL)
def client(request):
    return request.param


@pytest.fixture
def cluster(own_broker, monkeypatch):
    monkeypatch.setattr(pipeline, "POLL_SECONDS", 0.05)
    return own_broker


@pytest.fixture(autouse=True)
def beside_the_certificates(own_broker, monkeypatch):
    monkeypatch.chdir(own_broker.certificates)


def start_through(rig, listener, settings, **tables):
    servers = (rig.cluster.listener(listener),)
    topics = {"input": rig.input, "output": rig.output, "labels": rig.labels, "dead_letter": rig.dead}
    addresses = {role: KafkaAddress(servers, topic) for role, topic in topics.items() if topic}
    return rig.start(rig.config(kafka=settings, **tables), **addresses)


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        ("TLS", TLS),
        ("SASL", SASL_TLS | {"sasl_mechanism": "PLAIN"}),
        ("BARE", SCRAM | {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-256"}),
    ],
)
def test_each_kind_of_listener_answers(own_broker, client, listener, settings):
    topic = own_broker.topic(partitions=2)
    with connect_with(own_broker.listener(listener), client, settings) as connected:
        assert connected.admin.describe(topic).partitions == 2


def test_a_group_runs_over_mutual_tls_and_no_secret_is_logged(make_rig, own_broker, caplog):
    caplog.set_level(logging.DEBUG)
    rig = make_rig()
    rig.produce(labelled(range(20)))
    start_through(rig, "MUTUAL", MUTUAL).drain().stop()
    assert rig.ids() == ids(range(20))
    assert "restored" in caplog.text and KEY_PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("listener", "settings", "cause"),
    [
        ("SASL", SASL_TLS | {"sasl_password": "a-wrong-secret"}, "the password is wrong"),
        (
            "SASL",
            SASL_TLS | {"sasl_mechanism": "PLAIN", "sasl_password": "a-wrong-secret"},
            "password is wrong",
        ),
        (
            "SASL",
            SASL_TLS | {"sasl_mechanism": "SCRAM-SHA-256"},
            "does not offer this `kafka.sasl_mechanism`",
        ),
        ("TLS", TLS | {"ssl_cafile": "stranger.pem"}, "certificate is not trusted"),
        ("MUTUAL", TLS, "wants a trusted client certificate"),
        (
            "MUTUAL",
            TLS | {"ssl_certfile": "stranger.pem", "ssl_keyfile": "stranger.key"},
            "client certificate",
        ),
        ("TLS", {"connect_seconds": 1}, "that the port speaks PLAINTEXT"),
    ],
)
def test_a_refused_connection_names_its_cause(own_broker, client, listener, settings, cause):
    with pytest.raises(StreamnbError, match=cause) as raised:
        connect_with(own_broker.listener(listener), client, settings)
    assert own_broker.listener(listener) in str(raised.value)
    assert "a-wrong-secret" not in str(raised.value)


def test_the_host_name_is_checked_unless_that_is_turned_off(own_broker, client):
    by_name = own_broker.listener("TLS").replace("127.0.0.1", "localhost")
    with pytest.raises(StreamnbError, match="is for another host"):
        connect_with(by_name, client, TLS)
    with connect_with(by_name, client, TLS | {"ssl_check_hostname": False}) as connected:
        assert connected.admin.describe("absent") is None


def test_other_settings_reach_the_client(own_broker, client):
    """A value that the library itself refuses shows that it got there."""
    key = "compression_type" if client == "kafka-python" else "compression.type"
    with (
        connect_with(own_broker.servers, client, {"producer": {key: "rar"}}) as connected,
        pytest.raises(UsageError, match="rar"),
    ):
        connected.producer([], SizeLimits(10**6, 10**6), None)


def test_secrets_come_from_a_file_or_a_variable_and_stay_out_of_repr(own_broker, client, tmp_path):
    (tmp_path / "password").write_bytes(PASSWORD.encode() + b"\r\n")
    path = write_config(
        tmp_path, {"kafka": {key: v for key, v in SASL_TLS.items() if key != "sasl_password"}}
    )
    for variable, value in (("PASSWORD", PASSWORD), ("PASSWORD_FILE", str(tmp_path / "password"))):
        config = load_config(
            path, {f"STREAMNB_KAFKA_SASL_{variable}": value, "STREAMNB_KAFKA_CLIENT": client}
        )
        assert PASSWORD not in repr(config)
        with closing(connect([own_broker.listener("SASL")], config.kafka)) as connected:
            assert connected.admin.describe("absent") is None


def test_the_command_says_that_a_password_is_wrong_and_does_not_show_it(own_broker, client, tmp_path):
    config = write_config(
        tmp_path, {"kafka": SASL_TLS | {"client": client, "sasl_password": "a-wrong-secret"}}
    )
    address = f"kafka://{own_broker.listener('SASL')}/events"
    flags = ["--input", address, "--output", "-", "--group", "g", "--config", config]
    result = run_cli("run", *flags, env={"STREAMNB_LOG_LEVEL": "debug"})
    assert result.returncode == 1
    assert "the password is wrong" in result.stderr
    assert "a-wrong-secret" not in result.stderr and "Traceback" not in result.stderr


def grant_documented_acls(rig, leaving_out=()):
    """Exactly the table in docs/security.md."""
    names = {
        "input and labels": [rig.input, rig.labels],
        "output and dead letters": [rig.output, rig.dead],
        "`GROUP`": [rig.group],
        "prefix `GROUP.streamnb.`": [f"{rig.group}.streamnb."],
    }
    page = (ROOT / "docs" / "security.md").read_text()
    bindings = [
        AclBinding(
            ResourceType[kind.upper().replace(" ", "_")],
            name,
            ResourcePatternType.PREFIXED if which.startswith("prefix") else ResourcePatternType.LITERAL,
            "User:limited",
            "*",
            AclOperation[re.sub(r"(?<=.)([A-Z])", r"_\1", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for kind, which, operations in re.findall(
            r"^\| (Topic|Group|Transactional id) \| (.+?) \| (.+?) \|", page, re.M
        )
        for operation in operations.split(", ")
        for name in names[which]
        if name and (kind, operation) not in leaving_out
    ]
    for granted in rig.cluster.admin.create_acls(bindings).values():
        granted.result()
    any_acl = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    wait_for(lambda: set(bindings) <= set(rig.cluster.admin.describe_acls(any_acl).result()), "the ACLs")


LIMITED = SASL_TLS | {"sasl_username": "limited"}


def test_the_documented_acls_are_enough(make_rig, own_broker, caplog, monkeypatch):
    monkeypatch.setattr(snapshot_topic, "JOURNAL_GRACE_SECONDS", 0)
    rig = make_rig(label_partitions=1)
    grant_documented_acls(rig)
    rig.produce([*labelled(range(5)), b"broken"])
    rig.produce_labels([label(1, "spam")])
    start_through(rig, "SASL", LIMITED).drain().stop()
    with closing(GroupStore([own_broker.listener("SASL")], rig.group, rig.config(kafka=LIMITED))) as store:
        store.replace(store.read(None))
    assert rig.ids() == ids(range(5)) and len(rig.dead_letters()) == 1
    ours = [record for record in caplog.records if record.name.startswith("streamnb")]
    assert [record.message for record in ours if record.levelno >= logging.WARNING] == []


def test_without_the_right_to_create_it_says_what_to_create(make_rig, own_broker):
    rig = make_rig(partitions=3)
    grant_documented_acls(rig, leaving_out=[("Topic", "Create"), ("Topic", "DescribeConfigs")])
    with pytest.raises(StreamnbError, match="lacks an ACL") as raised:
        start_through(rig, "SASL", LIMITED)
    commands = re.findall(r"--create --topic (\S+) --partitions (\d+) (.*)", str(raised.value))
    assert sorted(name for name, _, _ in commands) == sorted(rig.internal)
    for name, partitions, settings in commands:
        own_broker.topic(
            name=name, partitions=int(partitions), config=dict(re.findall(r"(\S+)=(\S+)", settings))
        )
    rig.produce(labelled(range(5)))
    start_through(rig, "SASL", LIMITED).drain()
    assert wait_for(lambda: sorted(rig.ids()) == ids(range(5)), "the predictions")


@pytest.mark.parametrize(
    "missing", [("Group", "Read"), ("Transactional id", "Write"), ("Topic", "Write")], ids="-".join
)
def test_a_missing_acl_ends_the_run_by_name(make_rig, own_broker, missing):
    rig = make_rig()
    grant_documented_acls(rig, leaving_out=[missing])
    rig.produce(labelled(range(5)))
    with pytest.raises(StreamnbError, match="lacks an ACL"):
        start_through(rig, "SASL", LIMITED).drain()


@pytest.mark.parametrize("client", ["kafka-python"])
def test_a_refusal_that_comes_with_the_hang_up_is_still_named(own_broker, client, monkeypatch):
    """Reading late makes sure that the library finds both at once, as it does on a busy machine."""
    receive = KafkaTCPTransport._sock_recv
    monkeypatch.setattr(KafkaTCPTransport, "_sock_recv", lambda self: time.sleep(0.05) or receive(self))
    settings = SCRAM | {"security_protocol": "SASL_PLAINTEXT"}
    with pytest.raises(StreamnbError, match=r"does not offer this `kafka\.sasl_mechanism`"):
        connect_with(own_broker.listener("BARE"), client, settings)
