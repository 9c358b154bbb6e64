"""A sentence model that is loaded, and turns texts into vectors."""

import logging
import math
import threading
import time
from collections import OrderedDict
from typing import Any

import numpy as np
import xxhash

from streamnb.embedding.settings import read_settings
from streamnb.embedding.sources import TOKENIZER, ModelFiles
from streamnb.errors import EmbeddingError
from streamnb.fields.vector import MAX_LENGTH, length_of, packed_direction
from streamnb.waits import waiting_for

log = logging.getLogger(__name__)

_POOLED_OUTPUT = "sentence_embedding"
_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(float)": np.float32}
_CHARACTERS_PER_TOKEN = 32  # at most; the rest of a huge text is not even tokenised
_PROBE = "This is a test. "
_FATAL_ONLY = 4  # ONNX Runtime's own log; its errors are raised too


class SentenceModel:
    """A tokenizer and a network. Any thread may use it.

    Texts go through one at a time: an 8-bit network scales its numbers by the largest in the batch, so a
    text's vector would depend on its neighbours. On a CPU, batches gain little.
    """

    def __init__(self, files: ModelFiles, kept_texts: int) -> None:
        self.files = files
        self.texts = 0  # that went through the network
        self.seconds = self.processor_seconds = 0.0  # that they took
        self.latest_seconds = math.inf  # of one text
        self.kept: OrderedDict[bytes, bytes] = OrderedDict()  # vectors by their text's hash, oldest first
        self._kept_texts = kept_texts
        self._lock = threading.Lock()
        self._has_warned = False
        try:
            self._load()
            self.length = length_of(self._run(_PROBE * self.settings.max_tokens))
        except Exception as error:  # both libraries raise plain exceptions
            raise EmbeddingError(f"cannot use the sentence model {files.name}: {error}") from None
        if not 0 < self.length <= MAX_LENGTH:
            raise EmbeddingError(
                f"the sentence model {files.name} gives {self.length} numbers, and the limit is {MAX_LENGTH}"
            )

    def __str__(self) -> str:
        pooling = "its own" if self._output == _POOLED_OUTPUT else " and ".join(self.settings.poolings)
        return (
            f"{self.files.name}@{self.files.revision} ({self.files.network}): {self.length} numbers "
            f"from up to {self.settings.max_tokens} tokens, by {pooling} pooling"
        )

    def embed(self, text: str) -> bytes | None:
        """A text's vector, as `packed_direction` gives it, or None if the model fails on this text alone.

        Raises `EmbeddingError` if it fails on another text too.
        """
        encoded = text[: _CHARACTERS_PER_TOKEN * self.settings.max_tokens].encode(errors="replace")
        key = xxhash.xxh3_128_digest(encoded)
        with self._lock:
            if (vector := self.kept.get(key)) is None and (vector := self._run_timed(encoded.decode())):
                self.kept[key] = vector
                if len(self.kept) > self._kept_texts:
                    self.kept.popitem(last=False)
            return vector

    def _load(self) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        folder, options = self.files.folder, onnxruntime.SessionOptions()
        tokenizer = Tokenizer.from_file(folder / TOKENIZER)
        self.settings = read_settings(folder, tokenizer.truncation and tokenizer.truncation.max_length)
        tokenizer.padding, tokenizer.truncation = None, Truncation(self.settings.max_tokens)
        self._tokenizer = tokenizer.compile()
        # Its threads would count the host's cores and not the container's, and spin. Replicas add speed.
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        self._session = onnxruntime.InferenceSession(
            folder / self.files.network, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = {each.name: _INPUT_TYPES.get(each.type) for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = next(name for name in (_POOLED_OUTPUT, *_TOKEN_OUTPUTS, *outputs) if name in outputs)
        if self.settings.other_modules and self._output != _POOLED_OUTPUT:
            raise ValueError(
                f"it ends in a {self.settings.other_modules[0]} module, which {self.files.network} lacks: "
                f"export it with the output {_POOLED_OUTPUT}"
            )

    def _run_timed(self, text: str) -> bytes | None:
        started, processor_started = time.monotonic(), time.thread_time()
        with waiting_for("embedding", f"the sentence model {self.files.name}"):
            vector = self._run_or_test(text)
        self.texts += 1
        self.latest_seconds = time.monotonic() - started
        self.seconds += self.latest_seconds
        self.processor_seconds += time.thread_time() - processor_started
        return vector

    def _run_or_test(self, text: str) -> bytes | None:
        try:
            return self._run(text)
        except Exception as error:
            cause = str(error)
        try:
            self._run(_PROBE)
        except Exception:
            raise EmbeddingError(f"the sentence model {self.files.name} has failed: {cause}") from None
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "the sentence model %s failed on a text, which is read by its words alone: %s. "
                "streamnb_embedded_texts_total counts any more",
                self.files.name,
                cause,
            )
        return None

    def _run(self, text: str) -> bytes:
        text = self.settings.prompt + text.strip()
        encoding = self._tokenizer.encode(text.lower() if self.settings.lower_case else text)
        given: dict[str, Any] = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
            "position_ids": range(len(encoding)),
        }
        inputs = {name: np.array([given[name]], kind) for name, kind in self._inputs.items() if name in given}
        output = self._session.run([self._output], inputs)[0][0].astype(np.float64)
        return packed_direction(output if output.ndim == 1 else self.settings.pool(output))
