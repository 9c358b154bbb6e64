"""The remembered events' segments under `--state`: after a crash, damaged, or missing."""

import shutil
from contextlib import closing

import pytest

from streamnb.config import parse_config
from streamnb.errors import StateError
from streamnb.state.folder import StateFolder
from tests.kafka.caches import CACHE_DAMAGE, SMALL_LIMITS
from tests.state.running import labelled, pipeline_for, run, stored_model

CONFIG = parse_config({"limits": SMALL_LIMITS})
EVENTS = [{"id": each["id"], "text": each["text"]} for each in labelled(400, start=4)]
LABELS = [{"id": each["id"], "label": each["label"]} for each in labelled(400, start=4)]
DAMAGE = {kind: harm for kind, (pattern, harm) in CACHE_DAMAGE.items() if pattern.endswith(".segment")} | {
    "a segment replaced": lambda path: shutil.copy(max(path.parent.iterdir(), key=size_bytes), path),
    "all deleted": lambda path: shutil.rmtree(path.parent),
}


def size_bytes(path):
    return path.stat().st_size


def segments(folder):
    return sorted((folder / "state" / "remembered").glob("*.segment"))


def test_what_a_crashed_run_added_to_the_segments_is_dropped(tmp_path):
    run(tmp_path, EVENTS[:300], CONFIG)
    before_bytes = sum(map(size_bytes, segments(tmp_path)))
    crashing = pipeline_for(tmp_path, [*LABELS[:100], *EVENTS[300:]], CONFIG)
    crashing.engine.process(crashing.poll())
    crashing.close(clean=False)
    assert sum(map(size_bytes, segments(tmp_path))) > before_bytes > 0
    run(tmp_path, LABELS, CONFIG)
    assert stored_model(tmp_path / "state").learned == 300


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_nothing_is_saved_over_it_and_its_remedy_works(tmp_path, damage):
    run(tmp_path, [*labelled(4), *EVENTS], CONFIG)
    DAMAGE[damage](min(segments(tmp_path)[:-1], key=size_bytes))
    current = (tmp_path / "state" / "current").read_bytes()
    with pytest.raises(StateError, match=r"state/remembered: .*model rollback") as error:
        run(tmp_path, LABELS, CONFIG)
    assert (tmp_path / "state" / "current").read_bytes() == current
    with closing(StateFolder(tmp_path / "state")) as folder:
        folder.replace(folder.read(str(error.value).split()[-1].strip("`")))
    assert segments(tmp_path) == []
    assert run(tmp_path, [*LABELS[:3], *EVENTS[:4]], CONFIG)[-1]["learned"] == 7


def test_a_rollback_keeps_sound_segments(tmp_path):
    run(tmp_path, EVENTS, CONFIG)
    with closing(StateFolder(tmp_path / "state")) as folder:
        folder.replace(folder.read(None))
    run(tmp_path, LABELS, CONFIG)
    assert stored_model(tmp_path / "state").learned == 400
