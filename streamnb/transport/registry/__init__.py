"""Records in the Confluent Schema Registry's wire format. The libraries are imported only if one is set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamnb.config import Config
from streamnb.engine.records import Headers, Unreadable
from streamnb.errors import UsageError

if TYPE_CHECKING:
    from streamnb.transport.registry.transcoding import Transcoder


def open_transcoder(config: Config) -> "Transcoder | None":
    """The transcoder for the config's registry, if it has one. The registry is not asked anything yet."""
    if config.registry.url is None:
        return None
    try:
        from streamnb.transport.registry.transcoding import Transcoder
    except ModuleNotFoundError as error:
        raise UsageError(
            f'[registry] needs the extra `registry`, since {error.name} is missing: pip install ".[registry]"'
        ) from None
    return Transcoder(config)


def to_json(
    config: Config, values: Sequence[bytes | None], headers: Sequence[Headers] | None = None
) -> list[bytes | Unreadable | None]:
    """Records' values as JSON, or as they are if not framed. Raises `StreamnbError` if the registry fails."""
    if (transcoder := open_transcoder(config)) is None:
        return list(values)
    from streamnb.transport.registry.framing import VALUE_HEADER, find_frames

    frames = find_frames(values, headers or (), VALUE_HEADER)
    decoders = transcoder.look_up(frames.schema_ids())
    return list(transcoder.decode(values, frames, decoders))
