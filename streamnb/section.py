"""The base class of the config's tables, and the checked types of their values."""

import sys
from typing import Annotated

from msgspec import Meta, Struct

# TOML can spell `inf` and `nan`; the upper bound refuses both.
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
Count = Annotated[int, Meta(gt=0, le=2**62)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config file. A `ValueError` from `__post_init__` is reported under the table's name."""
