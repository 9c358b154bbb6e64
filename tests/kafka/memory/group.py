"""The coordinator of a consumer group, under the classic protocol with eager range assignment."""

from streamnb.transport.kafka.clients.protocol import Assignment, Partition
from tests.kafka.memory.log import BrokerError


class Membership:
    """A member as its coordinator knows it. Its heartbeats go on for as long as its process runs."""

    def __init__(self, group, process, instance, topics, session_seconds, poll_interval_seconds):
        self.group, self.process, self.instance, self.topics = group, process, instance, topics
        self.session_seconds, self.poll_interval_seconds = session_seconds, poll_interval_seconds
        self.id = process.new_id()
        self.heard_at = self.polled_at = process.monotonic()
        self.is_closed = self.is_fenced = self.has_joined = False
        self.assignment = None


class Group:
    """A consumer group: its members, its generation and its committed offsets."""

    def __init__(self, partition_count):
        self.members = []
        self.offsets = {}
        self.is_rebalancing = False
        self._generation = 0
        self._partition_count = partition_count

    def join(self, member):
        """Join or rejoin. A static member's successor takes its place, and a stable group stays stable."""
        self.check_instance(member)
        if member not in self.members:
            older = next(
                (each for each in self.members if member.instance and each.instance == member.instance), None
            )
            self.members.append(member)
            if older is not None:
                older.is_fenced = True
                self.members.remove(older)
            if older is not None and not self.is_rebalancing:
                member.assignment = Assignment(
                    older.assignment.partitions, (member, self._generation), self._generation
                )
                return
            self.is_rebalancing = True
        member.has_joined = self.is_rebalancing
        self._finish_rebalance()

    def leave(self, member):
        if member in self.members:
            self.members.remove(member)
            member.has_joined = False
            self.rebalance()

    def rebalance(self):
        self.is_rebalancing = True
        self._finish_rebalance()

    def assignment_of(self, member):
        """None while the member has to join, or waits for the others to."""
        return member.assignment if member in self.members and not self.is_rebalancing else None

    def assigned(self):
        if self.is_rebalancing or not self.members:
            return None
        return frozenset().union(*(member.assignment.partitions for member in self.members))

    def check_instance(self, member):
        if member.is_fenced:
            raise BrokerError("FENCED_INSTANCE_ID")

    def check_commit(self, member, generation):
        """A generation lasts until the next has been formed, and so through the wait for members to join."""
        self.check_instance(member)
        if member not in self.members:
            raise BrokerError("UNKNOWN_MEMBER_ID")
        if generation != self._generation:
            raise BrokerError("ILLEGAL_GENERATION")

    def expire_sessions(self, now):
        for member in list(self.members):
            is_polling = member.has_joined or now - member.polled_at <= member.poll_interval_seconds
            if member.process.is_running() and not member.is_closed and is_polling:
                member.heard_at = now
            elif now - member.heard_at > member.session_seconds or not (is_polling or member.instance):
                self.leave(member)

    def _finish_rebalance(self):
        if not self.is_rebalancing or not all(member.has_joined for member in self.members):
            return
        self._generation += 1
        self.is_rebalancing = False
        ordered = sorted(self.members, key=lambda member: (not member.instance, member.instance or member.id))
        for member in ordered:
            partitions = frozenset(
                Partition(topic, number)
                for topic in member.topics
                for number in self._range(topic, member, [each for each in ordered if topic in each.topics])
            )
            member.assignment, member.has_joined = (
                Assignment(partitions, (member, self._generation), self._generation),
                False,
            )

    def _range(self, topic, member, subscribers):
        each, extra = divmod(self._partition_count(topic), len(subscribers))
        rank = subscribers.index(member)
        first = rank * each + min(rank, extra)
        return range(first, first + each + (rank < extra))
