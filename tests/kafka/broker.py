"""A real Apache Kafka broker for tests and benchmarks, and the fixture `broker`."""

import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.kafka.cluster import QUICK_FAILOVER, Cluster
from tests.support import free_port, missing, wait_for

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "c3RyZWFtbmItdGVzdGluZw"  # the same for all, as with a container image's default
START_SECONDS = 180
SHORT_LIVED = ["-XX:TieredStopAtLevel=1"]  # the optimising compiler would cost a test more than it gives

# One node, and timeouts short enough for tests to wait for.
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8388608,
    "log.index.size.max.bytes": 1048576,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
}
# `default.replication.factor` stays at 1, as on a stock cluster.
REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "min.insync.replicas": 2,
    "leader.imbalance.check.interval.seconds": 15,  # or the survivors of a few faults would lead everything
}


def kafka_jars(version=None):
    """The folder of Kafka's jars, fetched with Maven the first time. pom.xml has the default version."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamnb-tests"
    jars = cache / f"kafka-{version or 'default'}-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            fetched = Path(scratch) / "jars"
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={fetched}"]
            goal += [f"-Dkafka.version={version}"] if version else []
            subprocess.run(["mvn", "-B", "-q", "-f", POM, *goal], check=True)
            if not jars.exists():  # another run may have been quicker
                fetched.rename(jars)
    return jars


class Broker(Cluster):
    """A broker on loopback, running inside a `with` block.

    `listeners` maps further listeners' names to their security protocols; `ports` has them all by name.
    """

    def __init__(self, properties=None, listeners=None, format_arguments=(), java_options=(), version=None):
        self._java_options, self._version = java_options, version
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.ports = {name: free_port() for name in self._protocols}
        super().__init__(f"127.0.0.1:{self.ports['PLAINTEXT']}")
        self._properties = properties or {}
        self._format_arguments = format_arguments
        self._process = None

    def __enter__(self):
        jars = kafka_jars(self._version)
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", *self._java_options, "-cp", f"{jars}/*"]
        self._folder = Path(tempfile.mkdtemp(prefix="streamnb-broker-"))
        self._file = self._folder / "server.properties"
        self._file.write_text("".join(f"{key}={value}\n" for key, value in self._all_properties().items()))
        try:
            tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._file]
            subprocess.run([*self._java, *tool, *self._format_arguments], check=True, capture_output=True)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        log = self._folder / "broker.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._file], stdout=output, stderr=output
            )
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in log.read_bytes():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        socket.create_connection(("127.0.0.1", self.ports["PLAINTEXT"])).close()

    def kill(self):
        """Stop at once, keeping the data for the next `start`."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def stop(self):
        """Hand the partitions over and stop, as for an upgrade."""
        self._process.terminate()
        self._process.wait(START_SECONDS)

    def signal(self, number):
        self._process.send_signal(number)

    def _all_properties(self):
        return {
            **PROPERTIES,
            "log.dirs": self._folder / "data",
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, p in self._protocols.items()),
            **self._properties,
        }


class ThreeBrokers(Cluster):
    """A cluster on loopback, running inside a `with` block. Each of its `nodes` is also a controller."""

    def __init__(self, properties):
        shared = {**REPLICATED, **properties}
        own = {number: shared | {"node.id": number} for number in (1, 2, 3)}
        options = ["-Xmx400m", "-Xverify:none", *SHORT_LIVED]  # for quicker restarts
        self.nodes = {number: Broker(each, java_options=options) for number, each in own.items()}
        voters = ",".join(f"{n}@127.0.0.1:{node.ports['CONTROLLER']}" for n, node in self.nodes.items())
        for each in own.values():
            each["controller.quorum.voters"] = voters
        super().__init__(",".join(node.servers for node in self.nodes.values()))
        self.replicas = len(self.nodes)
        self._observer = AdminClient(self.settings | QUICK_FAILOVER)

    def __enter__(self):
        kafka_jars()
        with ExitStack() as self._running:
            with ThreadPoolExecutor() as pool:  # together, since none starts without a quorum
                starts = [pool.submit(self._running.enter_context, node) for node in self.nodes.values()]
            for start in starts:
                start.result()
            self._running = self._running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def leader(self, topic):
        """The node that leads the topic's first partition."""
        return wait_for(lambda: max(self._metadata().get((topic, 0), (0,))[0], 0), f"a leader of {topic}")

    def is_in_sync(self):
        states = self._metadata().values()
        return states and all(in_sync == len(self.nodes) for _, in_sync in states)

    def _metadata(self):
        """Each partition's leader and number of in-sync replicas, or nothing if there is no answer."""
        try:
            topics = self._observer.list_topics(timeout=5).topics
        except KafkaException:
            return {}
        return {
            (name, number): (each.leader, len(each.isrs))
            for name, topic in topics.items()
            for number, each in topic.partitions.items()
        }


@contextmanager
def running_cluster(java_options=()):
    """The cluster that STREAMNB_TEST_BOOTSTRAP names, or else a broker of our own."""
    if servers := os.environ.get("STREAMNB_TEST_BOOTSTRAP"):
        yield Cluster(servers)
    else:
        with Broker(java_options=java_options) as own:
            yield own


def require_java():
    if not (shutil.which("java") and shutil.which("mvn")):
        missing("Java and Maven are needed to run a Kafka broker")


@pytest.fixture(scope="session")
def broker():
    if not os.environ.get("STREAMNB_TEST_BOOTSTRAP"):
        require_java()
    with running_cluster(SHORT_LIVED) as cluster:
        yield cluster
