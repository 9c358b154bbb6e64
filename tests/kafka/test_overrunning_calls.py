"""librdkafka's transactional calls can outlast their timeouts for good when a coordinator dies."""

import threading
from unittest.mock import Mock

import pytest

from streamnb.transport.kafka.clients.confluent.producer import ConfluentProducer
from streamnb.transport.kafka.clients.failures import ClientError


@pytest.mark.parametrize("call", ["init_transactions", "send_offsets_to_transaction", "commit_transaction"])
def test_one_that_never_returns_is_a_retriable_failure(call):
    library, released = Mock(), threading.Event()
    getattr(library, call).side_effect = lambda *_: released.wait(60)
    with pytest.raises(ClientError, match="no answer in"):
        ConfluentProducer(library, [], 0.01, is_transactional=True).commit({}, None)
    released.set()
