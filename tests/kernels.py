"""Compiles the kernels into their cache, so that the tests' workers and daemons need not each do so."""

from streamnb.config import parse_config
from streamnb.engine import warm_up

_EVERY_FAMILY = {
    "input": {"tenant": "tenant"},
    "fields": {"text": "text", "number": "number", "category": "category", "vector": "vector"},
    "output": {"explain": "tokens"},
}


def compile_kernels():
    warm_up(parse_config({}))
    warm_up(parse_config(_EVERY_FAMILY))


if __name__ == "__main__":
    compile_kernels()
