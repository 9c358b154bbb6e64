"""`streamnb run` on a rig's topics, as a process of its own."""

import json
import os
import re
import signal
import subprocess

from tests.kafka.cluster import WAIT_SECONDS
from tests.support import STREAMNB, wait_for


def write_config(folder, tables):
    path = folder / "streamnb.toml"
    lines = [
        f"{name}.{key} = {json.dumps(value)}"
        for name, table in tables.items()
        for key, value in table.items()
    ]
    path.write_text("\n".join(lines))
    return path


def run_flags(rig):
    topics = {"--input": rig.input, "--output": rig.output, "--labels": rig.labels, "--dead-letter": rig.dead}
    addresses = [word for flag, topic in topics.items() if topic for word in (flag, rig.cluster.url(topic))]
    return ["run", *addresses, "--group", rig.group]


class Daemon:
    def __init__(self, rig, log_path, *flags, env=None, python=None):
        """`python` is the interpreter of another installation, such as an earlier release's."""
        self._log_path = log_path
        with log_path.open("wb") as log:
            program = [python, "-P", *STREAMNB[1:]] if python else STREAMNB  # -P: not this checkout's code
            command = [*program, *run_flags(rig), *map(str, flags)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def is_running(self):
        return self._process.poll() is None

    @property
    def is_serving(self):
        return max(map(self.log.rfind, (" restored ", " took over "))) > self.log.rfind(" assigned ")

    @property
    def final_digest(self):
        found = re.search(r"counts ([0-9a-f]+(?:; tenants [0-9a-f]+)?)", self.log)
        return found and found[1]

    def count(self, word):
        return self.log.count(f" {word} ")

    def await_log(self, text):
        wait_for(lambda: text in self.log or not self.is_running, f"{text!r} in the log")
        assert text in self.log

    def signal(self, number):
        self._process.send_signal(number)

    def wait(self):
        return self._process.wait(WAIT_SECONDS)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self._process.kill()
        self._process.wait()
