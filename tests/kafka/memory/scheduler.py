"""A simulated clock, and tasks that run one at a time in an order drawn from a seed."""

import math
from concurrent.futures import Future

from greenlet import GreenletExit, getcurrent, greenlet

LONGEST_STEP_SECONDS = 0.1  # of the clock, and so how late a broker may notice a timeout


def never():
    return False


class _Task:
    """A thread of control, and what it is waiting for."""

    def __init__(self, coroutine, may_run):
        self.coroutine, self.may_run = coroutine, may_run
        self.condition, self.deadline = never, -math.inf


class Scheduler:
    """A cooperative scheduler. A task runs until it waits, and time passes only while all are waiting.

    The test is a task too: the others run while it waits.
    """

    def __init__(self, chance):
        self.now = 0.0
        self.timers = []  # called whenever the clock has moved
        self._chance = chance
        self._test = self._current = _Task(getcurrent(), lambda: True)
        self._tasks = [self._test]
        self._is_closed = False

    def spawn(self, work, may_run):
        """Start a task, which stands still while `may_run()` is false."""
        future = Future()

        def run():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        self._tasks.append(_Task(greenlet(run, self._test.coroutine), may_run))
        return future

    def wait_until(self, condition, seconds):
        """Let other tasks run until the condition holds or the time is up, and say whether it holds."""
        if self._is_closed:
            raise GreenletExit
        task = self._current
        task.condition, task.deadline = condition, self.now + seconds
        if task is self._test:
            self._run_others()
        else:
            self._test.coroutine.switch()
        return bool(condition())

    def close(self):
        """Unwind the tasks that are left, so that their memory is freed."""
        self._is_closed = True
        for task in self._tasks[1:]:
            task.coroutine.throw()

    def _run_others(self):
        while (task := self._next()) is not self._test:
            self._current = task
            try:
                task.coroutine.switch()
            finally:
                self._current = self._test
                if task.coroutine.dead:
                    self._tasks.remove(task)

    def _next(self):
        while True:
            running = [task for task in self._tasks if task.may_run()]
            if ready := [task for task in running if task.deadline <= self.now or task.condition()]:
                return self._chance.choice(ready)
            deadline = min(task.deadline for task in running)
            assert deadline < math.inf, "deadlock: every task waits without a timeout"
            self.now = min(deadline, self.now + LONGEST_STEP_SECONDS)
            for timer in self.timers:
                timer()
