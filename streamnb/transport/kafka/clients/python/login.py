"""kafka-python's settings for a SASL login."""

from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamnb.config.kafka import KafkaSettings
from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.settings import secret
from streamnb.transport.kafka.clients.tokens import TokenSource


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """A `TokenSource`, as the library asks for one at each login."""

    def __init__(self, tokens: TokenSource, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        try:
            return self._tokens.current().value
        except StreamnbError as error:
            raise KafkaConnectionError(str(error)) from None  # the library retries only its own errors

    def extensions(self) -> dict[str, str]:
        return self._extensions


def login_settings(settings: KafkaSettings, tokens: TokenSource | None) -> dict[str, object]:
    if tokens is None:
        return {
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": secret(settings, "sasl_password"),
        }
    tokens.current()  # here a failure keeps its cause
    provider = _TokenProvider(tokens, settings.oauth_extensions)
    return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}
