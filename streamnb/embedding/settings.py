"""How a sentence model wants to be used, from the files that sentence-transformers keeps beside it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.float64]  # tokens × length

# Each by its name, with its older key. Several are joined in this order.
POOLINGS: dict[str, tuple[str, Callable[[Tokens], Tokens]]] = {
    "cls": ("pooling_mode_cls_token", lambda tokens: tokens[0]),
    "max": ("pooling_mode_max_tokens", lambda tokens: tokens.max(axis=0)),
    "mean": ("pooling_mode_mean_tokens", lambda tokens: tokens.mean(axis=0)),
    "mean_sqrt_len_tokens": (
        "pooling_mode_mean_sqrt_len_tokens",
        lambda tokens: tokens.sum(axis=0) / len(tokens) ** 0.5,
    ),
    "weightedmean": (
        "pooling_mode_weightedmean_tokens",
        lambda tokens: np.average(tokens, axis=0, weights=np.arange(1, len(tokens) + 1)),
    ),
    "lasttoken": ("pooling_mode_lasttoken", lambda tokens: tokens[-1]),
}
_USUAL_MAX_TOKENS = 512
_NO_LIMIT = 10**6  # a tokenizer without one has a huge number
_KNOWN_MODULES = ("Transformer", "Pooling", "Normalize")


class SentenceSettings(NamedTuple):
    """What is done to a text before the network, and to the tokens' vectors after it."""

    max_tokens: int
    poolings: list[str]
    lower_case: bool
    prompt: str
    other_modules: list[str]  # such as Dense: the network must include them

    def pool(self, tokens: Tokens) -> Tokens:
        return np.concatenate([POOLINGS[name][1](tokens) for name in self.poolings])


def read_settings(folder: Path, tokenizer_max_tokens: int | None) -> SentenceSettings:
    """The settings. A model that states none has the mean of its tokens, as in sentence-transformers."""
    modules = {each["type"].rpartition(".")[2]: each["path"] for each in _read(folder / "modules.json")}
    own = _read(folder / "sentence_bert_config.json")
    general = _read(folder / "config_sentence_transformers.json")
    limits = (
        _read(folder / "tokenizer_config.json").get("model_max_length"),
        _read(folder / "config.json").get("max_position_embeddings"),
    )
    most = min((int(each) for each in limits if each and 0 < each < _NO_LIMIT), default=_USUAL_MAX_TOKENS)
    return SentenceSettings(
        own.get("max_seq_length") or tokenizer_max_tokens or most,
        _poolings(_read(folder / modules.get("Pooling", "1_Pooling") / "config.json")),
        bool(own.get("do_lower_case")),
        (general.get("prompts") or {}).get(general.get("default_prompt_name")) or "",
        [name for name in modules if name not in _KNOWN_MODULES],
    )


def _poolings(config: dict[str, Any]) -> list[str]:
    named = config.get("pooling_mode") or [name for name, (key, _) in POOLINGS.items() if config.get(key)]
    names = [named] if isinstance(named, str) else named or ["mean"]
    if unknown := set(names) - POOLINGS.keys():
        raise ValueError(f"its pooling {unknown.pop()!r} is not one of {', '.join(POOLINGS)}")
    return names


def _read(path: Path) -> Any:
    """A file of settings; they are all optional."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path.name} is not JSON: {error}") from None
