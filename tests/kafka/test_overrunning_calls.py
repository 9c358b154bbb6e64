"""Calls into librdkafka that may never return."""

import threading
from unittest.mock import Mock

import pytest

from streamnb.transport.kafka.clients.confluent import calls
from streamnb.transport.kafka.clients.confluent.member import ConfluentMember
from streamnb.transport.kafka.clients.confluent.producer import ConfluentProducer
from streamnb.transport.kafka.clients.failures import ClientError


@pytest.mark.parametrize("call", ["init_transactions", "send_offsets_to_transaction", "commit_transaction"])
def test_one_that_never_returns_is_a_retriable_failure(call):
    """Transactional calls can outlast their timeouts for good when a coordinator dies."""
    library, released = Mock(), threading.Event()
    getattr(library, call).side_effect = lambda *_: released.wait(60)
    with pytest.raises(ClientError, match="no answer in"):
        ConfluentProducer(library, [], 0.01, is_transactional=True).commit({}, None)
    released.set()


@pytest.mark.parametrize("callback", ["on_assign", "on_revoke"])
def test_a_rebalance_callback_that_slips_into_close_makes_no_call_and_does_not_return(callback, monkeypatch):
    monkeypatch.setattr(calls, "CLOSE_SECONDS", 0.5)
    library = Mock(**{"poll.return_value": None, "memberid.return_value": None})
    called, ended = threading.Event(), threading.Event()

    def close():
        called.set()
        try:
            library.subscribe.call_args.kwargs[callback](library, [])
        finally:
            ended.set()

    library.close.side_effect = close
    ConfluentMember(lambda: library, ["topic"], registered_id=None).close()
    assert called.wait(60) and not ended.is_set()
    library.assign.assert_not_called()
