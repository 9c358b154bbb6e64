"""Errors of the Kafka libraries, sorted into retriable and fatal ones and given words that name the cause.

Both libraries often give the real cause only as text, inside another error or in a log line, so text is
what is matched.
"""

import logging
import re

from streamnb.errors import StreamnbError

log = logging.getLogger(__name__)

NO_ANSWER = "no answer"
# A port that speaks another protocol hangs up, so these are no reason to doubt that setting.
_CONNECTION_ADVICE = {
    rf"{NO_ANSWER}|timed? ?out": "the broker may be frozen or overloaded, or a firewall or a proxy may be "
    "passing nothing on",
    r"refused|resol(ve|ution)|unreachable|no route": "check the address, and that the broker is running",
}


class ClientError(StreamnbError):
    """A retriable failure: a new client, or a restore, may cure it."""


class DebugLogHandler(logging.Handler):
    """A handler that logs a library's lines at DEBUG, since what matters also comes as an error."""

    def __init__(self, library: str) -> None:
        super().__init__()
        self._library = library

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("%s: %s", self._library, record.getMessage())


_FATAL_CAUSES = {
    r"certificate.verify.failed": "the broker's certificate is not trusted, or is for another host: "
    "check `kafka.ssl_cafile`",
    r"alert.(bad.certificate|certificate|unknown.ca)": "the broker wants a trusted client certificate: "
    "check `kafka.ssl_certfile` and `kafka.ssl_keyfile`",
    r"unsupported.?sasl.?mechanism": "the broker does not offer this `kafka.sasl_mechanism`",
    r"invalid_token|insufficient_scope|SASL.*Access denied": "the broker refuses the access token: check its "
    "issuer, audience and scope, or for MSK the IAM policy and `kafka.aws_region`",
    r"SaslAuthenticationFailed|authentication failed": "the user name or the password is wrong",
    r"hangs up at the login": "the user name or the password is wrong, or the broker does not offer this "
    "`kafka.sasl_mechanism` or refuses the access token",
    r"authorization.?failed": "this user lacks an ACL (docs/security.md lists them)",
    r"fenced.?instance|static consumer fenced": "another replica runs under the same --instance",
    r"invalid.?session.?timeout": "the broker does not allow this `kafka.session_timeout_seconds`",
    r"invalid.?transaction.?timeout|transaction timeout is larger": "the broker does not allow this "
    "`kafka.transaction_timeout_seconds`",
    r"inconsistent.?group.?protocol": "another application uses this --group",
    r"size.?too.?large": "a record is over the topic's max.message.bytes",
    r"invalid.?record|failed to validate record": "the broker refuses a record; a compacted topic takes none "
    "without a key",
    r"UnicodeDecodeError": "a record has a header whose name is not UTF-8, against Kafka's protocol",
}
# A renewed token that names another principal, as a new AWS session's does. A new connection takes it.
_CHANGED_PRINCIPAL = "Cannot change principals"


def fatal_cause(text: str) -> str | None:
    if _CHANGED_PRINCIPAL in text:
        return None
    return next((cause for sign, cause in _FATAL_CAUSES.items() if re.search(sign, text, re.I)), None)


def failure(doing: str, text: str) -> StreamnbError:
    """The error to raise for a library's message: fatal if the cause is known to be, else retriable.

    >>> failure("join", "FENCED_INSTANCE_ID")
    StreamnbError('cannot join: another replica runs under the same --instance (FENCED_INSTANCE_ID)')
    >>> failure("commit", "timed out")
    ClientError('cannot commit: timed out')
    """
    if cause := fatal_cause(text):
        return StreamnbError(f"cannot {doing}: {cause} ({text})")
    return ClientError(f"cannot {doing}: {text}")


def connection_failure(servers: str, protocol: str, text: str) -> StreamnbError:
    if not fatal_cause(text):
        known = (advice for sign, advice in _CONNECTION_ADVICE.items() if re.search(sign, text, re.I))
        mismatch = f"check the address, and that the port speaks {protocol} (`kafka.security_protocol`)"
        text = f"{text}; {next(known, mismatch)}"
    return failure(f"connect to Kafka at {servers}", text)
