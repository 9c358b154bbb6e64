"""The sums that a vector sensor keeps.

All are whole numbers, which a float holds exactly up to 2⁵³. So they depend neither on the order of learning
nor on how BLAS groups them. A vector that is shorter than the sums counts as if it ended in zeros.
"""

from collections.abc import Iterator

import numpy as np
import scipy  # which loads `linalg` when it is first used

from streamnb.errors import StateError
from streamnb.fields.vector import MAX_LENGTH
from streamnb.model.steps import Floats, Integers
from streamnb.model.stored import Arrays, stored_array

EXAMPLE = 2.0**16  # what one example adds to a count, so that a decayed count is a whole number too
_LARGEST_SUM = 2.0**100  # far past any real one, and small enough to be squared


class VectorSums:
    """n and Σx for each class, Σxxᵀ of all classes together, and the number of examples of each length."""

    def __init__(self, classes: int = 0) -> None:
        self.counts: Floats = np.zeros(classes)
        self.totals: Floats = np.zeros((classes, 0))
        self.products: Floats = np.zeros((0, 0), order="F")  # only its upper triangle is used
        self.lengths: Integers = np.zeros(MAX_LENGTH + 1, np.int64)  # these do not decay

    @property
    def length(self) -> int:
        """That of the longest vector that was ever added."""
        return len(self.products)

    @property
    def commonest_length(self) -> int:
        """The shorter of two that are equally common, and 0 while there is no example."""
        return int(self.lengths.argmax())

    def add(self, vectors: Floats, labels: Integers, sign: float) -> None:
        """Add vectors to `totals` and `products`, or subtract them."""
        length = vectors.shape[1]
        if (more := length - len(self.products)) > 0:
            self.totals = np.pad(self.totals, ((0, 0), (0, more)))
            self.products = np.asfortranarray(np.pad(self.products, (0, more)))
        for label in set(labels.tolist()):
            self.totals[label, :length] += sign * vectors[labels == label].sum(axis=0)
        block = self.products[:length, :length]
        updated = scipy.linalg.blas.dsyrk(sign, vectors.T, beta=1.0, c=block, overwrite_c=True)
        if updated is not block:  # a part of the matrix is not updated in place
            block[:] = updated

    def add_class(self) -> None:
        self.counts, self.totals = np.pad(self.counts, (0, 1)), np.pad(self.totals, ((0, 1), (0, 0)))

    def decay(self, factor: float) -> None:
        for sums in (self.counts, self.totals, self.products):
            sums *= factor
            np.rint(sums, out=sums)

    def merge_class(self, label: int, into: int | None) -> None:
        """Remove a class, and give its examples to another or else forget them.

        The products are not kept by class, so a forgotten class takes its share of the common covariance.
        """
        if into is not None:
            self.counts[into] += self.counts[label]
            self.totals[into] += self.totals[label]
        elif self.counts[label]:
            scaled = self.totals * np.sqrt(EXAMPLE / np.maximum(self.counts, 1.0))[:, None]
            within = (self.products - scaled.T @ scaled) * (1 - self.counts[label] / self.counts.sum())
            scaled[label] = 0
            self.products = np.asfortranarray(np.triu(np.rint(within + scaled.T @ scaled)))
        self.counts, self.totals = np.delete(self.counts, label), np.delete(self.totals, label, axis=0)

    def digest(self, class_order: Integers) -> Iterator[bytes]:
        length = int(np.flatnonzero(self.products.diagonal()).max(initial=-1)) + 1
        triangle = _packed(self.products[:length, :length])
        for sums in (self.counts[class_order], self.totals[class_order, :length], triangle):
            yield (sums + 0.0).tobytes()  # adding 0 turns −0 into 0

    def dump(self) -> Arrays:
        copies = {"counts": self.counts.copy(), "totals": self.totals.copy(), "lengths": self.lengths.copy()}
        return copies | {"products": _packed(self.products)}

    @classmethod
    def load(cls, arrays: Arrays, classes: int) -> "VectorSums":
        sums = cls()
        sums.counts = stored_array(arrays, "counts", (classes,)).copy()
        sums.totals = stored_array(arrays, "totals", (classes, None)).copy()
        sums.lengths = stored_array(arrays, "lengths", (MAX_LENGTH + 1,), np.int64).copy()
        length = sums.totals.shape[1]
        triangle = stored_array(arrays, "products", (length * (length + 1) // 2,))
        largest = max(np.abs(each).max(initial=0) for each in (sums.counts, sums.totals, triangle))
        fits = sums.commonest_length <= length <= MAX_LENGTH
        if not fits or largest > _LARGEST_SUM or (sums.counts < 0).any():
            raise StateError("the stored model's sums of vectors are out of range")
        if length:
            sums.products = scipy.linalg.lapack.dtpttr(length, triangle)[0]
        return sums


def _packed(matrix: Floats) -> Floats:
    """The upper triangle, column by column."""
    triangle: Floats = scipy.linalg.lapack.dtrttp(matrix)[0] if len(matrix) else np.zeros(0)
    return triangle
