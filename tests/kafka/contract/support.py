"""Steps that the contract's tests share, all through the client protocol."""

from contextlib import closing

from streamnb.transport.kafka.clients.protocol import CommittedOffset, Partition, SizeLimits, Write

LIMITS = SizeLimits(10_000, 10_000)


def read_to(cluster, reader, partition, end):
    """The values by their offsets, once the reader's position is `end`."""
    values = {}

    def has_read_all():
        for records in reader.fetch(0.05).values():
            values.update(zip(records.offsets, records.values, strict=True))
        return reader.position(partition) == end

    cluster.wait_for(has_read_all, f"the position to be {end}")
    return values


def read(cluster, kafka, partition, end):
    with closing(kafka.reader({partition: 0}, 2**20)) as reader:
        return read_to(cluster, reader, partition, end)


def offset(kafka, partition, query):
    return kafka.admin.offsets([partition], query)[partition]


def commit(cluster, kafka, assignment, number):
    """Write to an output, and commit `number` as the offset of the assignment's partitions."""
    output = cluster.topic()
    with closing(kafka.producer([output], LIMITS, cluster.unique("id"))) as producer:
        producer.begin()
        producer.deliver([Write(output, 0, [b"output"])])
        offsets = dict.fromkeys(assignment.partitions, CommittedOffset(number, "metadata"))
        producer.commit(offsets, assignment.group_metadata)


def committed(kafka, group, topic):
    found = kafka.committed(group, [Partition(topic, 0)], lambda: None)
    return found[Partition(topic, 0)].offset if found else None


class PolledMember:
    """A member that is polled in the background until it is told to stall, as a replica's loop would."""

    def __init__(self, cluster, kafka, group, topics, instance=None):
        self._cluster, self._member = cluster, kafka.member(group, instance, topics)
        self.assignment, self._is_closed = None, False
        self.resume()

    def resume(self):
        self._is_stalled = False
        self.loop = self._cluster.runtime.spawn(self._poll)

    def stall(self):
        self._is_stalled = True
        self._cluster.runtime.wait(self.loop)

    def assigned(self, count=None, other_than=None):
        """Wait for an assignment, of so many partitions if that is given."""

        def wanted():
            found = self.assignment
            assert not self.loop.done(), self.loop.exception()
            return found is not other_than and found and count in (None, len(found.partitions)) and found

        return self._cluster.wait_for(wanted, "an assignment")

    def close(self):
        if not self._is_closed:
            self._is_closed = True
            self.stall()
            self._member.close()

    def _poll(self):
        while not self._is_stalled:
            self.assignment = self._member.poll(1.0)
            self._cluster.runtime.sleep(0.02)
