"""The `tokens` field type."""

from collections.abc import Iterator, Mapping

from streamnb.errors import BadMessageError
from streamnb.fields.counted import BagOfWordsField
from streamnb.fields.spec import SensorSpec, Tokens
from streamnb.fields.values import finite_number, wrong_type

# Far above any real count, and low enough that sums of counts keep their units' digit.
MAX_TOKEN_COUNT = 1e9


class TokensField(BagOfWordsField, frozen=True, tag="tokens"):
    """Tokens made upstream: a list of strings, or an object of counts."""

    EXAMPLE = ("a",)
    HINT = "tokens between spaces"
    WRITTEN_AS = "words"

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        for kind in self.models or self.MODELS:
            yield self.counting_sensor(kind, Tokens(name))
        yield from self.residual_sensors(name)

    def read(self, value: object) -> list[str] | dict[str, float]:
        if isinstance(value, list | tuple):
            if not set(map(type, value)) <= {str}:
                raise BadMessageError("wrong_type", "must be a list of strings, and has something else in it")
            return list(value)
        if not isinstance(value, Mapping):
            raise wrong_type(value, "a list of strings or an object of counts")
        counts = {str(token): finite_number(count) for token, count in value.items()}
        if any(count < 0 for count in counts.values()):
            raise BadMessageError("bad_value", "has a negative count")
        if any(count > MAX_TOKEN_COUNT for count in counts.values()):
            raise BadMessageError("bad_value", f"has a count over {MAX_TOKEN_COUNT:g}")
        return {token: count for token, count in counts.items() if count}
