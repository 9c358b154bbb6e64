"""The `[kafka]` table."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from streamnb.section import Count, Name, Positive, Section

ClientSettings = dict[str, str | int | float | bool]
Timeout = Annotated[float, Meta(ge=1, le=900)]  # brokers allow a transaction 15 minutes by default

ExtensionName = Annotated[str, Meta(pattern=r"^[A-Za-z]+\Z")]
ExtensionValue = Annotated[str, Meta(pattern=r"^[ -~]+\Z")]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

_PASSWORD_KEYS = ("sasl_username", "sasl_password", "sasl_password_file")
_OAUTH_KEYS = (
    *("oauth_token_url", "oauth_client_id", "oauth_client_secret", "oauth_client_secret_file"),
    *("oauth_scope", "oauth_extensions", "oauth_cafile"),
)
_SASL_KEYS = ("sasl_mechanism", *_PASSWORD_KEYS, *_OAUTH_KEYS, "aws_region")
_TLS_KEYS = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_password_file")


class KafkaSettings(Section, frozen=True):
    """`[kafka]`: the client, its security, and its timeouts."""

    client: Literal["kafka-python", "confluent"] = "kafka-python"

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    ssl_cafile: Name | None = None
    ssl_certfile: Name | None = None
    ssl_keyfile: Name | None = None
    ssl_password: Name | None = None  # of the key
    ssl_password_file: Name | None = None
    ssl_check_hostname: bool = True
    sasl_mechanism: Mechanism | None = None
    sasl_username: Name | None = None
    sasl_password: Name | None = None
    sasl_password_file: Name | None = None

    session_timeout_seconds: Timeout = 10.0
    transaction_timeout_seconds: Timeout = 10.0
    connect_seconds: Timeout = 10.0  # for the first answer of a cluster
    outage_seconds: Positive = 300.0  # without progress, before giving up
    batch_records: Count = 10_000
    batch_bytes: Count = 4 * 2**20

    # Passed on to the client, in its own spelling.
    common: ClientSettings = field(default_factory=dict)
    consumer: ClientSettings = field(default_factory=dict)
    producer: ClientSettings = field(default_factory=dict)

    # Later settings go last, since a pickle holds them all by position.
    replication_factor: Annotated[int, Meta(ge=1, le=2**15 - 1)] | None = None  # else the input's
    oauth_token_url: Name | None = None
    oauth_client_id: Name | None = None
    oauth_client_secret: Name | None = None
    oauth_client_secret_file: Name | None = None
    oauth_scope: Name | None = None
    oauth_extensions: dict[ExtensionName, ExtensionValue] = field(default_factory=dict)
    oauth_cafile: Name | None = None
    aws_region: Annotated[str, Meta(pattern=r"^[a-z0-9-]+\Z")] | None = None

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def __post_init__(self) -> None:
        for keys, used, choices in (
            (_TLS_KEYS, self.uses_tls, "SSL or SASL_SSL"),
            (_SASL_KEYS, self.uses_sasl, "SASL_SSL or SASL_PLAINTEXT"),
        ):
            for key in keys:
                if getattr(self, key) and not used:
                    raise ValueError(f"`{key}` has no effect unless `security_protocol` is {choices}")
        for secret in ("sasl_password", "ssl_password", "oauth_client_secret"):
            if getattr(self, secret) and getattr(self, f"{secret}_file"):
                raise ValueError(f"give `{secret}` or `{secret}_file`, not both")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("`ssl_keyfile` needs `ssl_certfile`")
        if self.sasl_mechanism == "OAUTHBEARER":
            self._check_oauth()
        elif self.sasl_mechanism == "AWS_MSK_IAM":
            self._refuse(*_PASSWORD_KEYS, *_OAUTH_KEYS)
            if not (self.aws_region and self.uses_tls):
                raise ValueError("AWS_MSK_IAM needs `aws_region`, and SASL_SSL as `security_protocol`")
        elif self.uses_sasl:
            self._check_password()

    def _check_password(self) -> None:
        if self.sasl_mechanism:
            self._refuse(*_OAUTH_KEYS, "aws_region")
        has_password = self.sasl_password or self.sasl_password_file
        if not (self.sasl_mechanism and self.sasl_username and has_password):
            raise ValueError(
                f"{self.security_protocol} needs `sasl_mechanism`, `sasl_username`, "
                "and `sasl_password` or `sasl_password_file`"
            )

    def _check_oauth(self) -> None:
        self._refuse(*_PASSWORD_KEYS, "aws_region")
        has_secret = self.oauth_client_secret or self.oauth_client_secret_file
        if not (self.oauth_token_url and self.oauth_client_id and has_secret):
            raise ValueError(
                "OAUTHBEARER needs `oauth_token_url`, `oauth_client_id`, "
                "and `oauth_client_secret` or `oauth_client_secret_file`"
            )
        url = urlsplit(self.oauth_token_url)
        if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc:
            raise ValueError("`oauth_token_url` must be https://HOST/PATH, with no user or password")
        if url.scheme == "http" and self.uses_tls and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("`oauth_token_url` must be https, or the secret would be sent in the clear")

    def _refuse(self, *keys: str) -> None:
        for key in keys:
            if getattr(self, key):
                raise ValueError(f"`{key}` has no effect when `sasl_mechanism` is {self.sasl_mechanism}")

    def __repr__(self) -> str:
        return f"KafkaSettings(client={self.client!r}, ...)"  # the rest may hold secrets

    def __rich_repr__(self) -> list[tuple[str, str]]:
        return [("client", self.client)]
