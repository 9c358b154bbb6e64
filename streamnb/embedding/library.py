"""The sentence models that a process has opened."""

import logging
import threading
from importlib.util import find_spec

from streamnb.embedding.sentence_model import SentenceModel
from streamnb.embedding.sources import ModelFiles, find_model
from streamnb.errors import UsageError
from streamnb.waits import waiting_for

log = logging.getLogger(__name__)

_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub")


class ModelLibrary:
    """Opens each sentence model once. Each keeps the vectors of its latest `kept_texts` texts."""

    def __init__(self, kept_texts: int) -> None:
        self._kept_texts = kept_texts
        self._models: dict[ModelFiles, SentenceModel] = {}
        self._lock = threading.Lock()

    def find(self, embed: str, file: str | None = None, commit: str | None = None) -> ModelFiles:
        """The files that a field's options name, fetched if need be; a hub's at `commit`, if given."""
        require_extra()
        with waiting_for("embedding", f"the files of the sentence model {embed}"):
            return find_model(embed, file, commit)

    def open(self, files: ModelFiles) -> SentenceModel:
        with self._lock, waiting_for("embedding", f"the sentence model {files.name} to load"):
            if files not in self._models:
                self._models[files] = model = SentenceModel(files, self._kept_texts)
                log.info("embedding with %s", model)
            return self._models[files]


def require_extra() -> None:
    if absent := [name for name in _EXTRA if find_spec(name) is None]:
        raise UsageError(
            f'`embed` needs {", ".join(absent)}: in streamnb\'s folder, run pip install ".[embed]"'
        )


# A restore makes a new engine, which should not have to load the model again.
SHARED_LIBRARY = ModelLibrary(kept_texts=2**13)
