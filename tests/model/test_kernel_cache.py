"""A cached kernel is compiled again when anything that is compiled into it changes."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PROBE = """
from streamnb.model.fusion.gamma import SMALLEST_PROBABILITY
from streamnb.model.jit import kernel
from streamnb.model.sensors.base import SILENT
from streamnb.model.sensors.table import COUNTS, first_key
from streamnb.model.steps import PROMPT

@kernel
def probe():
    return PROMPT, SILENT, SMALLEST_PROBABILITY, first_key(0)

print(probe(), sum(probe.__wrapped__.stats.cache_hits.values()))
"""


@pytest.fixture
def copy(tmp_path_factory):
    """The package, with one more kernel beside it."""
    folder = tmp_path_factory.mktemp("copy")
    shutil.copytree(ROOT / "streamnb", folder / "streamnb", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "probe.py").write_text(PROBE)
    return folder


def run_probe(folder):
    """What the kernel returns, and whether it came from the cache."""
    environ = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    printed = subprocess.check_output([sys.executable, "-B", "probe.py"], cwd=folder, env=environ, text=True)
    values, _, hits = printed.strip().rpartition(" ")
    return values, hits == "1"


def test_an_edit_to_any_module_of_the_model_reaches_a_cached_kernel(copy):
    first, _ = run_probe(copy)
    assert run_probe(copy) == (first, True)
    for module, old, new, wanted in [
        ("steps.py", "PROMPT = 8", "PROMPT = 64", "(64, "),
        ("sensors/base.py", "SILENT = -1.0", "SILENT = -7.0", " -7.0, "),
        ("fusion/gamma.py", "= 1e-300", "= 1e-200", " 1e-200, "),
        ("sensors/table.py", "np.uint64(sensor + 1)", "np.uint64(sensor + 3)", f" {3 << 48})"),
    ]:
        path = copy / "streamnb" / "model" / module
        path.write_text(path.read_text().replace(old, new))
        assert wanted not in first and wanted in run_probe(copy)[0], module


def test_a_cache_that_names_a_class_which_has_been_renamed_is_replaced(copy):
    probe = (
        "from streamnb.model.jit import kernel\n"
        "from streamnb.model.argument import argument\n"
        "probe = kernel(lambda given: given.value)\n"
        "print(probe(argument), sum(probe.__wrapped__.stats.cache_hits.values()))\n"
    )
    (copy / "probe.py").write_text(probe)
    for name in ("Before", "After"):
        source = f"import collections\n{name} = collections.namedtuple('{name}', 'value')\n"
        (copy / "streamnb" / "model" / "argument.py").write_text(f"{source}argument = {name}(7)\n")
        assert [run_probe(copy), run_probe(copy)] == [("7", False), ("7", True)]
