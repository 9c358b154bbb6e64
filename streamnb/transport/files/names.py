"""The keys that a config reads, and the other ways in which a file may spell them."""

import re

from streamnb.config import Config
from streamnb.unicode import nfkc

_GAPS = re.compile(r"[\s_\-\ufeff]+")


def config_keys(config: Config) -> list[str]:
    """Every key that the config reads: the id, the label, the time, the tenant and the fields."""
    reserved = (config.input.id, config.input.label, config.input.time, config.input.tenant)
    return list(dict.fromkeys([*filter(None, reserved), *config.fields]))


def plain_name(name: str) -> str:
    """Normalise the case, Unicode form and separators of a name, so that its spellings compare equal.

    >>> plain_name(" Wind Speed"), plain_name("wind_speed")
    ('wind speed', 'wind speed')
    """
    return _GAPS.sub(" ", nfkc(name).casefold()).strip()
