"""A simulated world: brokers, the processes that use them, and the network between the two."""

import math
import random

from streamnb.transport.kafka.clients.failures import connection_failure, failure
from streamnb.transport.kafka.runtime import Runtime
from tests.kafka.memory.client import MemoryClient
from tests.kafka.memory.log import BrokerError
from tests.kafka.memory.scheduler import Scheduler, never

LATENCY_SECONDS = (0.001, 0.004)  # the least and the most, each way

# A call fails in either case. After a lost response it has taken effect.
LOST_REQUEST, LOST_RESPONSE = "lost request", "lost response"


class Simulation:
    """All that one test simulates. The same seed and the same test give the same `history`."""

    def __init__(self, seed=0, epoch_seconds=1.8e9):
        self.chance = random.Random(seed)
        self.scheduler = Scheduler(self.chance)
        self.brokers = {}  # by address
        self.history = []  # the time, process, name and outcome of every call to a broker
        self._epoch_seconds = epoch_seconds

    def time(self):
        return self._epoch_seconds + self.scheduler.now

    def close(self):
        self.scheduler.close()


class Process(Runtime):
    """A simulated process, as the runtime of what runs in it. It can be frozen, killed and given faults.

    `on_call(name)` is asked before each call to a broker, and may answer LOST_REQUEST or LOST_RESPONSE. It
    may also freeze or kill the process, which then stops just short of that call.
    """

    def __init__(self, simulation):
        self._simulation, self._scheduler = simulation, simulation.scheduler
        self._frozen_until = 0.0
        self.name = self.new_id()[:6]
        self.on_call = lambda name: None

    def is_running(self):
        return self._scheduler.now >= self._frozen_until

    def freeze(self, seconds):
        self._frozen_until = max(self._frozen_until, self._scheduler.now + seconds)

    def kill(self):
        """As `kill -9`: nothing is closed, and the brokers are told nothing."""
        self.freeze(math.inf)

    def fail_next(self, call, fault=LOST_REQUEST):
        faults = {call: fault}
        self.on_call = lambda name: faults.pop(name, None)

    def call(self, broker, name, effect, timeout_seconds):
        """Send a request, have the broker run `effect`, and return the response."""
        fault = self.on_call(name)
        self._travel()
        if not self.wait_until(lambda: broker.is_up, timeout_seconds):
            fault = LOST_REQUEST
        error, response = fault, None
        if fault != LOST_REQUEST:
            try:
                response = effect()
            except BrokerError as refusal:
                error = fault or str(refusal)
        self._simulation.history.append((self._scheduler.now, self.name, name, error))
        self._travel()
        if error:
            raise failure(name, error)
        return response

    def wait_until(self, condition, seconds):
        return condition() or self._scheduler.wait_until(condition, seconds)

    def time(self):
        return self._simulation.time()

    def monotonic(self):
        return self._scheduler.now

    def sleep(self, seconds):
        self._scheduler.wait_until(never, seconds)

    def spawn(self, work):
        return self._scheduler.spawn(work, self.is_running)

    def wait(self, future, timeout_seconds=None):
        return self.wait_until(future.done, math.inf if timeout_seconds is None else timeout_seconds)

    def new_id(self):
        return f"{self._simulation.chance.getrandbits(128):032x}"

    def open_client(self, servers, settings):
        broker = self._simulation.brokers.get(servers[0].replace("localhost", "127.0.0.1"))
        if not self.wait_until(lambda: broker is not None and broker.is_up, settings.connect_seconds):
            raise connection_failure(",".join(servers), settings.security_protocol, "connection refused")
        return MemoryClient(self, broker, settings)

    def _travel(self):
        self.sleep(self._simulation.chance.uniform(*LATENCY_SECONDS))
