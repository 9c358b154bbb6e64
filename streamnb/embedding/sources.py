"""Finding a sentence model's files, in a folder or on the Hugging Face Hub."""

import hashlib
from collections.abc import Collection
from fnmatch import fnmatch
from glob import escape
from pathlib import Path
from typing import NamedTuple

from streamnb.errors import EmbeddingError, UsageError
from streamnb.fields.text import split_revision
from streamnb.fields.values import some_names

TOKENIZER = "tokenizer.json"
_SETTINGS = (
    TOKENIZER,
    "tokenizer_config.json",
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "*Pooling/config.json",
)
# In order of preference: 8-bit weights take under half the time, and classify as well.
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")


class ModelFiles(NamedTuple):
    """A sentence model on the local disk."""

    name: str
    revision: str  # the hub's commit, or a digest of the folder's files
    folder: Path
    network: str  # the ONNX file, inside the folder


def find_model(embed: str, file: str | None, commit: str | None) -> ModelFiles:
    """The folder of this name, or else the hub's model."""
    name, revision = split_revision(embed)
    if Path(name).expanduser().is_dir():
        files = _from_folder(name, file)
        if revision not in (None, files.revision):
            raise UsageError(f"`embed` asks for {embed}, and that folder's revision is {files.revision}")
        return files
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise UsageError(f"`embed` names {name}, and there is no such folder")
    return _from_hub(name, commit or revision, file)


def _from_folder(name: str, file: str | None) -> ModelFiles:
    folder, digest = Path(name).expanduser().resolve(), hashlib.sha256()
    try:
        paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        network = _choose_network(name, paths, file)
        for path in paths:
            if any(fnmatch(path, pattern) for pattern in _patterns(network)):
                with (folder / path).open("rb") as content:
                    digest.update(path.encode() + hashlib.file_digest(content, "sha256").digest())
    except OSError as error:
        raise EmbeddingError(f"cannot read the sentence model {name}: {error}") from None
    return ModelFiles(name, digest.hexdigest()[:40], folder, network)


def _from_hub(name: str, revision: str | None, file: str | None) -> ModelFiles:
    """The hub is asked for nothing if `revision` is a commit whose files are in the local cache."""
    import huggingface_hub as hub
    from huggingface_hub import errors, utils

    api, asked = hub.HfApi(), f"{name}@{revision}" if revision else name
    try:
        with utils.disable_progress_bars():  # type: ignore[attr-defined]
            commit = api.resolve_revision(name, revision=revision).resolved
            api.snapshot_download(name, revision=commit, allow_patterns=list(_SETTINGS))
            paths = [each.path for each in hub.get_cached_repo_tree(name, revision=commit)]
            network = _choose_network(name, paths, file)
            folder = api.snapshot_download(name, revision=commit, allow_patterns=_patterns(network))
    except UsageError:
        raise
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise UsageError(
            f"`embed` names {asked}, which is neither a folder nor a model that the hub will give "
            f"(a private one needs HF_TOKEN): {_first_line(error)}"
        ) from None
    except Exception as error:  # the client passes on those of its HTTP library, and of the disk
        raise EmbeddingError(
            f"cannot fetch the sentence model {asked}, and the local cache lacks it: {_first_line(error)}"
        ) from None
    return ModelFiles(name, commit, Path(folder), network)


def _choose_network(name: str, paths: Collection[str], file: str | None) -> str:
    if TOKENIZER not in paths:
        raise UsageError(f"the sentence model {name} has no {TOKENIZER}")
    networks = [path for path in paths if path.endswith(".onnx")]
    if not networks:
        raise UsageError(f"the sentence model {name} has no .onnx file: name an ONNX export of it")
    for path in [file] if file else networks if len(networks) == 1 else _NETWORKS:
        if path in networks:
            return path
    raise UsageError(f"set `embed_file` to one of the ONNX files of {name}: {some_names(networks, 12, 80)}")


def _patterns(network: str) -> list[str]:
    """The files that decide the vectors. A large network has its weights beside it, as in model.onnx_data."""
    return [*_SETTINGS, f"{escape(network)}*"]


def _first_line(error: BaseException) -> str:
    """Of the error's cause, if it has one: the client's own words blame the connection for a missing file."""
    return str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
