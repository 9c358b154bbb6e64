"""Records in the Confluent Schema Registry's wire format. The libraries are imported only if one is set."""

from typing import TYPE_CHECKING

from streamnb.config import Config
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
