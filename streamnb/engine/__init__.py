"""Records in, predictions out: decoding, the label join and scoring. No I/O and no clock of its own."""

from streamnb.engine.codec.dead_letters import REJECT_REASONS, encode_dead_letter
from streamnb.engine.engine import Engine

__all__ = ["REJECT_REASONS", "Engine", "encode_dead_letter"]
