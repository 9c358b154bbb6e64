"""How kernels are compiled and where the result is kept."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.core import caching, cgutils, types
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they go without reference counting, which would double their time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _sources_digest(folder: Path) -> bytes:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).digest()


class _StampedBySources:
    """A mixin that ties a cached kernel to the model's sources, and to those of its own folder.

    A kernel has its callees and their constants compiled in, but numba looks at its own file alone.
    """

    _py_file: str

    def get_source_stamp(self) -> tuple[bytes, str | None]:
        digests = _sources_digest(Path(__file__).parent) + _sources_digest(Path(self._py_file).parent)
        return digests, os.environ.get("NUMBA_BOUNDSCHECK")


class _TemporaryLocator(caching.InTreeCacheLocator):
    """A cache in the temporary folder, for a read-only system. It holds code, so it must be private."""

    def get_cache_path(self) -> str:
        return str(Path(tempfile.gettempdir(), f"streamnb-kernels-{os.getuid()}"))

    def ensure_cache_path(self) -> None:
        folder = Path(self.get_cache_path())
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not private")
        tempfile.TemporaryFile(dir=folder).close()


class _CacheFiles(caching.CompileResultCacheImpl):
    """The folders to keep kernels in; the first that can be written is used."""

    _locator_classes: Any = [  # noqa: RUF012
        type(locator.__name__, (_StampedBySources, locator), {})
        for locator in (
            caching.UserProvidedCacheLocator,
            caching.InTreeCacheLocator,
            caching.UserWideCacheLocator,
            _TemporaryLocator,
        )
    ]


class _Cache(caching.FunctionCache):
    """numba's cache of compiled kernels, in those folders."""

    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return cast(Any, super()).load_overload(sig, target_context)
        except Exception:
            # numba unpickles its index before it checks the stamp, and an old one may name a moved class.
            with contextlib.suppress(OSError):
                cast(Any, self).flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk costs the next start its time, no more
            cast(Any, super()).save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder can be written: compile at each start
        dispatcher._cache = cast(Any, _Cache)(function)
    return cast(Function, _with_quick_dispatch(dispatcher))


def _with_quick_dispatch(dispatcher: Any) -> Callable[..., Any]:
    """Choose the compiled code by the arguments' types, as numba does, but with named tuples flattened.

    numba spells out each tuple's name and fields at every call: an eighth of the time of a batch of one.
    """
    entry_points: dict[tuple[object, ...], Callable[..., Any]] = {}
    tuple_places: list[int] | None = None

    @functools.wraps(dispatcher, updated=())
    def call(*arguments: Any) -> Any:
        nonlocal tuple_places
        if tuple_places is None:
            tuple_places = _tuple_places(arguments)
        if not tuple_places:
            return dispatcher(*arguments)
        values, classes = list(arguments), []
        for place in tuple_places:
            classes.append(type(values[place]))
            values.extend(values[place])
            values[place] = None
        key = (compute_fingerprint(tuple(values)), *classes)
        if key not in entry_points:
            entry_points[key] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry_points[key](*arguments)

    return call


def _tuple_places(arguments: tuple[Any, ...]) -> list[int]:
    """Where the tuples are among the arguments, when each one's members are added at the end."""
    values = list(arguments)
    for value in values:
        if isinstance(value, tuple):
            values.extend(value)
    return [place for place, value in enumerate(values) if isinstance(value, tuple)]


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, cast(Any, register_jitable)(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A subroutine for inner loops, where passing arrays would cost more than its work."""
    return cast(Function, cast(Any, register_jitable)(forceinline=True, **_OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """A subroutine whose sums may be taken in any order."""
    return cast(Function, cast(Any, register_jitable)(fastmath={"reassoc"}, **_OPTIONS)(function))


def _prefetch(_context: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(signature.args[0])(context, builder, arguments[0])
        offset = builder.add(builder.mul(arguments[1], builder.extract_value(view.shape, 1)), arguments[2])
        address = builder.bitcast(builder.gep(view.data, [offset]), cgutils.voidptr_t)
        word = ir.IntType(32)
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", fnty=hint)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return types.void(array, row, types.int64), generate


# prefetch(matrix, row, column) starts to load the cache line of a cell that will be read soon.
prefetch: Callable[[Any, Any, int], None] = cast(Any, intrinsic)(_prefetch)
