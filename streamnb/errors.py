"""Errors that are shown to the user as a message, without a traceback."""


class StreamnbError(Exception):
    """A failure whose message names its cause."""

    exit_code = 1


class UsageError(StreamnbError, ValueError):
    """A mistake in the command line or the config."""

    exit_code = 2


class StateError(StreamnbError):
    """Stored state that is damaged, incomplete or from a later release."""


class BadMessageError(ValueError):
    """A message that cannot be used. `reason` is one of a few fixed words, fit to be a metric's label."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class UnavailableError(Exception):
    """A request that cannot be served for now, through no fault of its own. `reason` is a fixed word."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class ReadOnlyError(Exception):
    """This daemon has nowhere to store a posted label."""


class RecordError(StreamnbError):
    """A record made an engine fail after the engine had begun to change, so that engine must be dropped."""


class CacheError(StreamnbError):
    """A cache folder is damaged or cannot be written. Kafka has all that it held."""


class EmbeddingError(StreamnbError):
    """A sentence model cannot be fetched, loaded or run. No record is at fault."""
