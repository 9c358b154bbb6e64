"""Questions to the schema registry, and the difference between "no such schema" and "no answer"."""

import ssl
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import httpx2
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from streamnb.config.registry import RegistrySettings
from streamnb.config.secrets import read_secret
from streamnb.errors import StreamnbError, UsageError

TIMEOUT_SECONDS = 10.0

_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA = 40401, 40402, 40403  # the registry's error codes
_LARGEST_ID = 2**31 - 1  # to a larger one the registry answers as it would to a wrong URL
_DESCRIPTORS = "serialized"  # Protobuf schemas as descriptors, not as text. The other types ignore it


class RegistryError(StreamnbError):
    """The registry gave no usable answer, which says nothing about the records. Ask again."""


class WrittenSchema(NamedTuple):
    """A schema, with the names and texts of all that it refers to, each after those that it needs."""

    kind: str
    text: str
    references: list[tuple[str, str]]


def check_settings(settings: RegistrySettings) -> None:
    """Raise a `UsageError` for a file that cannot be read."""
    read_secret(settings, "registry", "password")
    try:
        if settings.ca_file:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(settings.ca_file)
    except OSError as error:
        raise UsageError(f"cannot load `registry.ca_file` {settings.ca_file}: {error.strerror}") from None


@contextmanager
def connected(settings: RegistrySettings) -> Iterator["Connection"]:
    """A connection whose failures are all `RegistryError`. Each reads the password's file anew."""
    options: dict[str, Any] = {"url": settings.url, "timeout": TIMEOUT_SECONDS, "max.retries": 0}
    try:
        if settings.user:
            password = read_secret(settings, "registry", "password")
            options["basic.auth.user.info"] = f"{settings.user}:{password}"
        if settings.ca_file:
            options["ssl.ca.location"] = settings.ca_file
        elif "https:" not in str(settings.url).lower():
            options["ssl.ca.location"] = False  # there is no TLS, and the authorities are slow to load
        with closing(SchemaRegistryClient(options)) as client:
            yield Connection(client)
    except Exception as error:  # the client passes on whatever its parsing of a strange answer raises
        raise RegistryError(f"the schema registry at {settings.url}: {_cause(error)}") from None


class Connection:
    """The questions that streamnb has for a registry."""

    def __init__(self, client: SchemaRegistryClient) -> None:
        self._client = client

    def schema(self, schema_id: int | uuid.UUID) -> WrittenSchema | None:
        """The schema, or None if the registry says that it does not have it, or one that it refers to."""
        if isinstance(schema_id, int) and schema_id > _LARGEST_ID:
            return None
        try:
            if isinstance(schema_id, int):
                schema = self._client.get_schema(schema_id, fmt=_DESCRIPTORS)
            else:
                schema = self._client.get_schema_by_guid(str(schema_id), _DESCRIPTORS)
            references: dict[str, str] = {}
            self._add_references(schema, references)
        except SchemaRegistryError as error:
            if error.http_status_code != 404:
                raise
            if isinstance(schema_id, uuid.UUID) and error.error_code == 404:
                self.schema(0)  # it is a registry from before GUIDs if this works, and else a wrong URL
            elif error.error_code not in (_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA):
                raise
            return None
        return WrittenSchema(schema.schema_type or "AVRO", _text(schema), list(references.items()))

    def register(self, subject: str, avro_schema: str) -> int:
        """The id of the schema under the subject. It is looked up first, which needs no right to write."""
        schema = Schema(avro_schema, "AVRO")
        try:
            number = self._client.lookup_schema(subject, schema).schema_id
        except SchemaRegistryError as error:
            if error.error_code not in (_NO_SUBJECT, _NO_SCHEMA):
                raise
            try:
                number = self._client.register_schema(subject, schema)
            except SchemaRegistryError as refusal:
                raise RegistryError(f"cannot register the subject {subject}: {_cause(refusal)}") from None
        if not isinstance(number, int) or not 0 <= number <= _LARGEST_ID:
            raise TypeError("the answer has no id")
        return number

    def has_subject(self, subject: str) -> bool:
        try:
            return bool(self._client.get_versions(subject))
        except SchemaRegistryError as error:
            if error.error_code != _NO_SUBJECT:
                raise
            return False

    def _add_references(self, schema: Schema, found: dict[str, str]) -> None:
        for reference in schema.references or ():
            name, subject, version = reference.name, reference.subject, reference.version
            if name is None or subject is None or version is None:
                raise TypeError("a reference is incomplete")
            if name not in found:
                referenced = self._client.get_version(subject, version, deleted=True, fmt=_DESCRIPTORS).schema
                self._add_references(referenced, found)
                found[name] = _text(referenced)


def _text(schema: Schema) -> str:
    if not isinstance(schema.schema_str, str):
        raise TypeError("the answer has no schema")
    return schema.schema_str


def _cause(error: Exception) -> str:
    """Why a question failed. An answer's own text is left out: a proxy may quote our credentials in it."""
    if isinstance(error, SchemaRegistryError):
        meanings = {
            401: "it refuses the credentials; check `registry.user` and the password",
            403: "it does not allow this to `registry.user`",
            404: "it answers as no registry does; check `registry.url`",
            409: "it has a schema there that ours is not compatible with",
        }
        status = error.http_status_code
        return f"{meanings.get(status, 'it answers with an error')} (HTTP {status})"
    if isinstance(error, httpx2.TimeoutException):
        return f"no answer in {TIMEOUT_SECONDS:g} s"
    if isinstance(error, httpx2.NetworkError | StreamnbError | OSError):
        advice = "; check `registry.ca_file`" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
        return f"{error}{advice}"
    return f"its answer is not a schema registry's ({type(error).__name__})"
