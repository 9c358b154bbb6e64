"""Records for kernels: numpy structured arrays whose members are declared, and type-checked, as a class."""

from collections.abc import Iterator
from typing import (
    Any,
    ClassVar,
    Protocol,
    Self,
    TypeVar,
    cast,
    get_args,
    get_type_hints,
    overload,
)

import numpy as np
from numpy.typing import NDArray

_SCALARS: dict[type, type] = {int: np.int64, float: np.float64, bool: np.bool_}

Item = TypeVar("Item", covariant=True)


class RecordArray(Protocol[Item]):
    """A structured array. Kernels read `array[0].member`, and Python whole columns, `array["member"]`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Item: ...

    @overload
    def __getitem__(self, index: str | list[str]) -> NDArray[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: Any) -> Any: ...

    def __setitem__(self, index: Any, value: Any) -> None: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Item]: ...


Array = TypeVar("Array", bound=RecordArray[Any] | NDArray[Any])


class KernelRecord:
    """The base of a record's declaration. A member is an int, a float, a bool, or an array of fixed length.

    >>> from typing import Annotated
    >>> class Point(KernelRecord):
    ...     weight: float
    ...     position: Annotated[NDArray[np.int64], (np.int64, 2)]
    >>> Point.array({"weight": 0.5}, {"position": (3, 4)})["position"].tolist()
    [[0, 0], [3, 4]]
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        members = get_type_hints(cls, include_extras=True)
        del members["dtype"]
        cls.dtype = np.dtype(
            [(name, _SCALARS.get(hint) or get_args(hint)[1]) for name, hint in members.items()], align=True
        )

    @classmethod
    def zeros(cls, *shape: int) -> Any:
        """A `RecordArray`, nested once for each dimension."""
        return np.zeros(shape, cls.dtype)

    @classmethod
    def array(cls, *rows: dict[str, Any]) -> RecordArray[Self]:
        """A record for each dictionary, with 0 in the members that it leaves out."""
        records = np.zeros(len(rows), cls.dtype)
        for record, members in zip(records, rows, strict=True):
            for name, value in members.items():
                record[name] = value
        return cast(RecordArray[Self], records)


def extended(array: Array, axis: int, more: int = 1) -> Array:
    """A copy with zeros added along an axis, such as for one more class."""
    old = np.asarray(array)
    new = np.zeros((*old.shape[:axis], old.shape[axis] + more, *old.shape[axis + 1 :]), old.dtype)
    new[tuple(map(slice, old.shape))] = old
    return cast(Array, new)
