"""Access tokens for SASL OAUTHBEARER: from an OAuth 2 server, or signed with AWS credentials for Amazon MSK.

All the connections of a client share one token. librdkafka's own OAuth would fetch one for each consumer and
producer, so that no restore could succeed while the token endpoint is down.
"""

import logging
import math
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from streamnb.config.kafka import KafkaSettings
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.settings import secret

log = logging.getLogger(__name__)

RENEW_AT_SHARE = 0.5  # of a token's life; the libraries ask again at 0.8 and later
RENEWAL_WAIT_SECONDS = 1.0  # while the old token serves: the caller may be the thread that sends heartbeats
RETRY_SECONDS = 1.0
WARNING_REPEAT_SECONDS = 30.0
UNSTATED_LIFE_SECONDS = 120.0

_REFUSALS = (400, 401, 403)
# The rest of a refusal may echo a secret.
_ERROR_CODE = re.compile(r"(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}")
_BEARER_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)


class AccessToken(NamedTuple):
    """A bearer token, and when it expires in epoch seconds."""

    value: str
    expires_at: float

    def __repr__(self) -> str:
        return "AccessToken(...)"


class TokenSource:
    """The current token, renewed before it expires. Any thread may ask for it."""

    def __init__(
        self, fetch: Callable[[], AccessToken], timeout_seconds: float, clock: Callable[[], float] = time.time
    ) -> None:
        self._fetch, self._timeout_seconds, self._clock = fetch, timeout_seconds, clock
        self._lock = threading.Lock()
        self._token = AccessToken("", -math.inf)
        self._renewal: Future[None] | None = None
        self._renew_at = self._warned_at = -math.inf

    def current(self) -> AccessToken:
        """A token that has not expired. Raises the reason if there is none."""
        with self._lock:
            if self._renewal is None or (self._renewal.done() and self._clock() >= self._renew_at):
                self._renewal = in_background(self._renew)
            renewal = self._renewal
        # The fetch has the timeout too, and says more about it.
        wait([renewal], RENEWAL_WAIT_SECONDS + (0 if self._is_valid() else self._timeout_seconds))
        if self._is_valid():
            return self._token
        if not renewal.done():
            raise ClientError("cannot get an access token: its source does not answer")
        error = renewal.exception()
        raise error or ClientError("cannot get an access token: the new one has expired already")

    def _is_valid(self) -> bool:
        return self._clock() < self._token.expires_at

    def _renew(self) -> None:
        try:
            self._token = self._fetch()
        except Exception as error:
            self._renew_at = self._clock() + RETRY_SECONDS
            if self._token.value and self._clock() >= self._warned_at + WARNING_REPEAT_SECONDS:
                self._warned_at, left = self._clock(), self._token.expires_at - self._clock()
                fate = f"serves for another {left:,.0f} s" if left > 0 else "has expired"
                log.warning("%s; the last token %s", error, fate)
            raise
        now = self._clock()
        self._renew_at = now + RENEW_AT_SHARE * (self._token.expires_at - now)


def token_source(settings: KafkaSettings) -> TokenSource | None:
    """The source that `sasl_mechanism` asks for, or None if it takes no token."""
    if settings.sasl_mechanism == "OAUTHBEARER":
        fetch, extra, modules = _fetch_from_endpoint, "oauth", ["authlib", "requests"]
    elif settings.sasl_mechanism == "AWS_MSK_IAM":
        fetch, extra, modules = _sign_for_msk, "msk", ["aws_msk_iam_sasl_signer"]
    else:
        return None
    if not all(map(find_spec, modules)):
        raise UsageError(
            f'`kafka.sasl_mechanism = "{settings.sasl_mechanism}"` needs an extra: pip install ".[{extra}]"'
        )
    return TokenSource(partial(fetch, settings), settings.connect_seconds)


def _fetch_from_endpoint(settings: KafkaSettings) -> AccessToken:
    """The client credentials grant. The secret's file is read each time, so it may be replaced."""
    from authlib.integrations.requests_client import OAuth2Session, OAuthError

    problem = f"cannot get an access token from {(settings.oauth_token_url or '').partition('?')[0]}"
    statuses: list[int] = []

    def note_status(response: Any) -> Any:
        statuses.append(response.status_code)
        return response

    client_secret, asked_at, code = secret(settings, "oauth_client_secret"), time.time(), ""
    try:
        with OAuth2Session(settings.oauth_client_id, client_secret, scope=settings.oauth_scope) as session:
            session.register_compliance_hook("access_token_response", note_status)
            answer = session.fetch_token(
                settings.oauth_token_url,
                grant_type="client_credentials",
                timeout=settings.connect_seconds,
                verify=settings.oauth_cafile or True,
                allow_redirects=False,
            )
        if _BEARER_TOKEN.fullmatch(answer["access_token"]):
            life_seconds = float(answer.get("expires_in") or UNSTATED_LIFE_SECONDS)
            return AccessToken(answer["access_token"], asked_at + life_seconds)
    except OAuthError as error:
        code = f", {error.error}" if _ERROR_CODE.fullmatch(str(error.error)) else ""
    except UnicodeEncodeError:
        raise UsageError(f"{problem}: the client's id and secret must be Latin-1 text") from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        if not statuses:
            raise ClientError(f"{problem}: {_why_unreachable(error)}") from None
    if statuses[0] in _REFUSALS:
        raise StreamnbError(
            f"{problem}: it refuses the client (HTTP {statuses[0]}{code}); check `kafka.oauth_client_id`, "
            "its secret and `kafka.oauth_scope`"
        )
    raise ClientError(f"{problem}: its answer has no token (HTTP {statuses[0]}{code})")


def _why_unreachable(error: BaseException) -> str:
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted, or is for another host: check `kafka.oauth_cafile`"
    return f"the token endpoint cannot be reached ({error})"


def _sign_for_msk(settings: KafkaSettings) -> AccessToken:
    """A request that is signed here, with the credentials that the AWS library finds."""
    from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    from botocore import exceptions

    # Else a pod's role gets a new session name with each token, which an open connection may not change to.
    os.environ.setdefault("AWS_ROLE_SESSION_NAME", "streamnb")
    try:
        value, expires_at_ms = generate_auth_token(settings.aws_region)
    except (AttributeError, ValueError):  # the signer uses the credentials without looking for None
        cause = "no AWS credentials were found: give the process a role, a profile or the AWS_* variables"
    except (exceptions.BotoCoreError, exceptions.ClientError, OSError) as error:
        cause = str(error)
    else:
        return AccessToken(value, expires_at_ms / 1000)
    raise ClientError(f"cannot get an access token for MSK: {cause}")
