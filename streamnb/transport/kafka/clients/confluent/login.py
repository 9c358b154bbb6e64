"""librdkafka's settings for a SASL login."""

from streamnb.config.kafka import KafkaSettings
from streamnb.transport.kafka.clients.settings import secret
from streamnb.transport.kafka.clients.tokens import TokenSource


def login_properties(settings: KafkaSettings, tokens: TokenSource | None) -> dict[str, object]:
    if tokens is None:
        return {
            "sasl.mechanism": settings.sasl_mechanism,
            "sasl.username": settings.sasl_username,
            "sasl.password": secret(settings, "sasl_password"),
        }

    def give_token(_: str | None) -> tuple[str, float, str, dict[str, str]]:
        """The library calls this on a thread of its own, and again after ten seconds if it raises."""
        return *tokens.current(), settings.oauth_client_id or "streamnb", settings.oauth_extensions

    tokens.current()  # here a failure keeps its cause
    return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": give_token}
