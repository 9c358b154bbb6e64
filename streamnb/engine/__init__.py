"""The engine: decoding, the label join and scoring. It does no I/O and never reads the system time."""

from streamnb.engine.codec.dead_letters import REJECT_REASONS, encode_dead_letter
from streamnb.engine.engine import Engine, warm_up

__all__ = ["REJECT_REASONS", "Engine", "encode_dead_letter", "warm_up"]
