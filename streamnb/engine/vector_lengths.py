"""The length that a `vector` field's values must have.

Unless the config declares it, it is the commonest among the learned examples, once a few have it. That
follows from the counts alone, so replicas come to agree on it, and one odd record decides nothing.
"""

from collections import Counter

import numpy as np

from streamnb.config import Config
from streamnb.engine.join.arrivals import Arrivals
from streamnb.engine.join.kernel import SKIPPED
from streamnb.engine.join.record import NO_LABEL
from streamnb.engine.table import field_column, lengths
from streamnb.errors import BadMessageError
from streamnb.fields.vector import COMPONENT, VectorField, length_of, wrong_length
from streamnb.model.model import Model
from streamnb.model.steps import Columns

SETTLING_EXAMPLES = 3
_MOST_ROWS = 2048  # that are checked at once, since a sub-batch may end after the first


class VectorLengths:
    """Checks the vectors of the fields that declare no length, against the model as it is then."""

    def __init__(self, config: Config, model: Model) -> None:
        self.fields = {
            name: field_column(name, field)
            for name, field in config.fields.items()
            if isinstance(field, VectorField) and not field.length
        }
        self._model = model

    def check(self, columns: Columns) -> None:
        """Raise a `BadMessageError` for the first vector of a wrong length."""
        for name in self.fields:
            found = Counter(map(length_of, filter(None, columns[name])))
            usual = [length for length, count in found.most_common(1) if count >= SETTLING_EXAMPLES]
            wanted = self._settled(name)[0] or max(usual, default=0)
            for length in found:
                if error := self._error(name, length, wanted):
                    raise error

    def errors(self, columns: Columns) -> dict[int, BadMessageError]:
        """The rows with a vector of a wrong length, each judged as if it had come alone."""
        return {
            row: error
            for name in self.fields
            for wanted in self._settled(name)[:1]
            for row, vector in enumerate(columns[name])
            if (error := self._error(name, length_of(vector), wanted))
        }

    def limit(self, arrivals: Arrivals, start: int, end: int) -> int:
        """Reject a sub-batch's wrong lengths, and end it before its labels could change the right one."""
        if arrivals.batch is None:  # the replica that read them has done so
            return end
        end = min(end, start + _MOST_ROWS)
        found = {
            name: lengths(arrivals.table.columns[column][start:end]) // COMPONENT.itemsize
            for name, column in self.fields.items()
        }
        settled = {name: self._settled(name) for name in self.fields}
        if all(
            safe_labels >= end - start and set(found[name].tolist()) <= {0, wanted}
            for name, (wanted, safe_labels) in settled.items()
        ):
            return end
        labelled, rows = np.flatnonzero(arrivals.records["label"][start:end] != NO_LABEL), end - start
        for name, (_, safe_labels) in settled.items():
            present = np.flatnonzero(found[name])
            if len(present) and len(labelled) > safe_labels:
                rows = min(rows, max(int(labelled[safe_labels]) + 1, int(present[0])))
            # An event is also learned if its label came early, or is assumed.
            changes = present[1:][np.diff(found[name][present]) != 0]
            rows = int(changes[changes > safe_labels].min(initial=rows))
        for name, (wanted, _) in settled.items():
            own = found[name][:rows]
            is_odd = own != wanted if wanted else own > self._model.vectors.longest
            for row in np.flatnonzero(is_odd).tolist():
                if error := self._error(name, int(found[name][row]), wanted):
                    arrivals.errors.setdefault(start + row, error)
                    arrivals.shards[start + row] = SKIPPED
        return start + rows

    def _settled(self, name: str) -> tuple[int, int]:
        """The right length, or 0 if there is none yet; and how many labels cannot change that."""
        examples = self._model.vectors.learned_lengths(name)
        length = int(examples.argmax())
        most, others = int(examples[length]), int(examples.sum() - examples[length])
        if most < SETTLING_EXAMPLES:
            return 0, 0
        return length, max(most - max(others + 1, SETTLING_EXAMPLES), 0)

    def _error(self, name: str, length: int, wanted: int) -> BadMessageError | None:
        longest = self._model.vectors.longest
        if length and wanted and length != wanted:
            return BadMessageError("bad_value", f"`{name}` {wrong_length(length, wanted)}")
        if length > longest:
            limit = f"up to {longest}, for which limits.model_bytes has room"
            return BadMessageError("bad_value", f"`{name}` {wrong_length(length, limit)}")
        return None
