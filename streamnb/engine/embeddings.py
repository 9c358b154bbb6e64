"""The vectors of embedded texts, as further columns of the tables in which events are kept."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from streamnb.config import Config
from streamnb.embedding import SHARED_LIBRARY, ModelLibrary, SentenceModel
from streamnb.engine.join.arrivals import Arrivals
from streamnb.engine.table import RowTable, field_column, lengths
from streamnb.fields.spec import Embedding
from streamnb.fields.text import split_revision
from streamnb.fields.vector import COMPONENT
from streamnb.model.description import SentenceModelPin, check_revision
from streamnb.model.features.normalise import strip_html
from streamnb.model.model import Model
from streamnb.model.spec import embedded_fields
from streamnb.model.steps import Columns, Integers

_TEXTS_BETWEEN_CHECKS = 4  # at most, of the time that a batch has taken


class Embeddings:
    """Embeds the texts of a config's `embed` fields, and finds the vectors that were made earlier.

    A column is named after its sentence model's revision, so no vector is taken for another model's.
    Only `load` does I/O. Learning from stored vectors does not need it.
    """

    def __init__(self, config: Config, model: Model, library: ModelLibrary = SHARED_LIBRARY) -> None:
        self.fields = embedded_fields(config)
        self.sentence_models: dict[str, SentenceModel] = {}
        self._model = model
        self._library = library
        self._until_seconds = math.inf

    def load(self) -> None:
        """Open the sentence models that the model has learned with, and pin any that are new to it."""
        for name, field in self.fields.items():
            if name not in self.sentence_models and field.embed:
                pin = self._model.sentence_models.get(name)
                # A branch or a tag that has moved since is not followed.
                asks_anew = pin and pin.embed != field.embed and split_revision(field.embed)[1]
                commit = pin.revision if pin and not asks_anew else None
                files = self._library.find(field.embed, field.embed_file, commit)
                if pin:
                    check_revision(name, pin, files.revision)
                opened = self._library.open(files)
                self._model.vectors.require_room(name, opened.length)
                self._model.sentence_models[name] = SentenceModelPin(field.embed, files.revision)
                self.sentence_models[name] = opened

    def of(self, table: RowTable) -> Columns:
        """The stored vectors, as the model takes them."""
        return {Embedding(name).column: table.column(self._column(name)) for name in self.fields}

    def fill(self, table: RowTable, rows: Sequence[int], counts: Counter[str]) -> None:
        """Give these rows, which must ascend, the vectors that they lack."""
        for name, field in self.fields.items() if rows else ():
            self.load()
            texts, vectors = table.column(field_column(name, field)), table.column(self._column(name))
            wanted = [row for row in rows if vectors[row] is None]
            made = self._embed(name, [texts[row] for row in wanted], counts)
            table.put(self._column(name), wanted, made)

    def embed(self, columns: Columns) -> Columns:
        """The fields' columns, and new vectors of their texts beside them."""
        self.load()
        made = {Embedding(name).column: self._embed(name, columns[name], Counter()) for name in self.fields}
        return {**columns, **made}

    def allow(self, seconds: float) -> None:
        """Begin a batch that may spend about so long on embedding."""
        self._until_seconds = self._spent_seconds() + seconds

    def limit(self, arrivals: Arrivals, start: int, end: int) -> int:
        """Where a sub-batch must end: after a few texts, or at once if the batch has had its time."""
        if self._until_seconds == math.inf:
            return end
        if (left_seconds := self._until_seconds - self._spent_seconds()) <= 0:
            return start
        text_seconds = max(each.latest_seconds for each in self.sentence_models.values())
        most = _TEXTS_BETWEEN_CHECKS if _TEXTS_BETWEEN_CHECKS * text_seconds <= left_seconds else 1
        table, texts = arrivals.table, 0
        columns = [(field_column(name, field), self._column(name)) for name, field in self.fields.items()]
        for row in range(start, end):
            texts += sum(_has(table, text, row) and not _has(table, vector, row) for text, vector in columns)
            if texts >= most:
                return row + 1
        return end

    def row_bytes(self, columns: Columns) -> Integers | int:
        """How much the vectors of each row's texts will take."""
        self.load()
        return sum(
            (lengths(columns[name]) > 0) * (COMPONENT.itemsize * each.length)
            for name, each in self.sentence_models.items()
        )

    def _spent_seconds(self) -> float:
        return sum(each.seconds for each in set(self.sentence_models.values()))

    def _column(self, name: str) -> str:
        pin = self._model.sentence_models.get(name)
        return f"embedding:{name}@{pin.revision[:12] if pin else ''}{self.fields[name].embed_file or ''}"

    def _embed(self, name: str, texts: Iterable[Any], counts: Counter[str]) -> list[bytes | None]:
        vectors: list[bytes | None] = []
        for text in texts:
            text = strip_html(text) if text and self.fields[name].strip_html else text
            if text and not text.isspace():
                vectors.append(self.sentence_models[name].embed(text))
                counts["ok" if vectors[-1] else "failed"] += 1
            else:
                vectors.append(None)
        return vectors


def _has(table: RowTable, column: str, row: int) -> bool:
    return column in table.columns and bool(table.columns[column][row])
