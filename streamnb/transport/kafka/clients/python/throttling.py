"""kafka-python's throttling, which it tells of only in a log line, and so for the whole process."""

import logging

from streamnb.transport.kafka.clients.throttling import ThrottledTime

THROTTLED = ThrottledTime()


class _ThrottleWarnings(logging.Handler):
    """A handler that adds up the pauses in the library's warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).endswith("throttled by broker (%d ms)") and isinstance(record.args, tuple):
            THROTTLED.add(float(str(record.args[-1])) / 1000)


logging.getLogger("kafka.net.connection").addHandler(_ThrottleWarnings())
