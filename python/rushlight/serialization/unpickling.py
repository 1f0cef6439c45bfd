"""Reading the pickle inside a checkpoint: by default, without running anything that the file chooses."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, ClassVar

from rushlight import _core
from rushlight._core import Tensor
from rushlight._modules import own_name
from rushlight.serialization.budget import Budget
from rushlight.serialization.schema import GLOBALS, LoadedStorage, Placement
from rushlight.storage import UntypedStorage

_allowed: list[Any] = []


class RefusedError(pickle.UnpicklingError):
    """A checkpoint holds more than weights."""

    def __init__(self, request: str) -> None:
        super().__init__(
            f"load: with weights_only, the file may not {request}. If you trust its author, pass weights_only=False, "
            "which lets the file run any code, or list what it needs in serialization.safe_globals([...])."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.UnpicklingError, self.args


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let the default `load` use these classes and functions. `(value, "module.name")` gives one another name."""
    _allowed.extend(safe_globals)


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has allowed."""
    return list(_allowed)


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has allowed."""
    _allowed.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the span of a context."""
    added = list(safe_globals)
    add_safe_globals(added)
    try:
        yield
    finally:
        for entry in added:
            with contextlib.suppress(ValueError):
                _allowed.remove(entry)


def _allowed_by_name() -> dict[str, Any]:
    pairs = (e if isinstance(e, tuple) else (e, f"{e.__module__}.{e.__qualname__}") for e in _allowed)
    return {own_name(name): value for value, name in pairs}


def _is_listed(value: Any) -> bool:
    return any(value is (entry[0] if isinstance(entry, tuple) else entry) for entry in _allowed)


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise RefusedError(f"use the encoding {encoding!r}")
    return text.encode("latin1")


def _bytearray(data: Any = b"") -> bytearray:
    return bytearray(memoryview(data))  # not a length, which could be any size


_PLAIN: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": _bytearray,
    "builtins.complex": complex,
    "builtins.set": set,
}


class _SafeUnpickler(pickle._Unpickler):
    """Calls only listed functions and classes, and sets the state only of plain dicts and the user's listed classes."""

    stack: list[Any]
    metastack: list[list[Any]]
    memo: dict[int, Any]
    read: Callable[[int], bytes]
    readline: Callable[[], bytes]

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self.budget = Budget(file.tell)

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        for table, key in ((GLOBALS, path), (_PLAIN, path), (_allowed_by_name(), own_name(path))):
            if key in table:
                return table[key]
        raise RefusedError(f"use {path}")

    def check_reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if not isinstance(arguments, tuple):
            raise TypeError("a call's arguments are not a tuple")
        if _is_listed(function):
            return
        # A constructor, or a walk over a tensor, could take any amount of memory.
        if isinstance(function, type):
            unbounded = any(isinstance(argument, (Tensor, UntypedStorage)) for argument in arguments)
            if unbounded or issubclass(function, Tensor):
                raise RefusedError(f"call {function.__name__} in this way")
        # A parameter only wraps its data, which may therefore be expanded.
        self.budget.charge(arguments[1:] if function is GLOBALS["torch._utils._rebuild_parameter"] else arguments)
        if arguments and function in (set, collections.Counter, collections.OrderedDict):
            paired = function is collections.OrderedDict and not isinstance(arguments[0], dict)
            self.budget.charge_keys((key for key, _ in arguments[0]) if paired else arguments[0])

    def check_new(self, depth: int) -> None:
        if not _is_listed(self.stack[-depth]):
            raise RefusedError("create objects of a class that is not listed")

    def check_build(self) -> None:
        target, state = self.stack[-2:]
        if type(target) in (collections.OrderedDict, collections.Counter):
            # An attribute that hid a method would be called by the next instruction, or by the user.
            if type(state) is not dict or any(
                type(n) is not str or n[:2] == "__" or hasattr(type(target), n) for n in state
            ):
                raise RefusedError(f"replace the methods of a {type(target).__name__}")
            self.budget.charge(state)
        elif isinstance(target, type) or not any(map(_is_listed, type(target).__mro__)):
            raise RefusedError(f"set the state of a {type(target).__name__}")

    def check_items(self, kind: type, count: int | None) -> None:
        """Before the last `count` items, or all since the mark, are added to the `kind` beneath them."""
        target = self.metastack[-1][-1] if count is None else self.stack[-count - 1]
        if not isinstance(target, kind) and not _is_listed(type(target)):
            raise RefusedError(f"add items to a {type(target).__name__}")
        self.check_keys(kind, count)

    def check_keys(self, kind: type, count: int | None) -> None:
        items = self.stack if count is None else self.stack[-count:]
        if kind is not list:
            self.budget.charge_keys(items[::2] if kind is dict else items)

    def refuse(self) -> None:
        raise RefusedError("use pickle's extension codes, old-style instances or out-of-band buffers")

    def load_bytearray8(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def load_put(self) -> None:
        index = int(self.readline())
        if not 0 <= index < 2**32:  # the memo is a dict too, and larger numbers can share a hash
            raise ValueError("it numbers its values too high")
        self.memo[index] = self.stack[-1]

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)


def _guard(opcode: bytes, check: Callable[..., None], *arguments: Any) -> None:
    run = _SafeUnpickler.dispatch[opcode[0]]

    def guarded(unpickler: _SafeUnpickler) -> None:
        check(unpickler, *arguments)
        run(unpickler)

    _SafeUnpickler.dispatch[opcode[0]] = guarded


_guard(pickle.REDUCE, _SafeUnpickler.check_reduce)
_guard(pickle.BUILD, _SafeUnpickler.check_build)
_guard(pickle.NEWOBJ, _SafeUnpickler.check_new, 2)
_guard(pickle.NEWOBJ_EX, _SafeUnpickler.check_new, 3)
_guard(pickle.APPEND, _SafeUnpickler.check_items, list, 1)
_guard(pickle.APPENDS, _SafeUnpickler.check_items, list, None)
_guard(pickle.SETITEM, _SafeUnpickler.check_items, dict, 2)
_guard(pickle.SETITEMS, _SafeUnpickler.check_items, dict, None)
_guard(pickle.ADDITEMS, _SafeUnpickler.check_items, set, None)
_guard(pickle.DICT, _SafeUnpickler.check_keys, dict, None)
_guard(pickle.FROZENSET, _SafeUnpickler.check_keys, set, None)
for _opcode in (pickle.INST, pickle.OBJ, pickle.EXT1, pickle.EXT2, pickle.EXT4, pickle.NEXT_BUFFER):
    _guard(_opcode, _SafeUnpickler.refuse)
_SafeUnpickler.dispatch[pickle.BYTEARRAY8[0]] = _SafeUnpickler.load_bytearray8
_SafeUnpickler.dispatch[pickle.PUT[0]] = _SafeUnpickler.load_put


def _trusting_unpickler(pickle_module: Any, options: Options) -> Any:
    class Unpickler(pickle_module.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" in GLOBALS:
                return GLOBALS[f"{module}.{name}"]
            with options.not_the_files_fault():
                return super().find_class(own_name(module), name)

    return Unpickler


@dataclasses.dataclass
class Options:
    """How one call of `load` treats what it reads."""

    placement: Placement
    safe: bool
    pickle_module: Any
    pickle_arguments: dict[str, Any]
    foreign_error: BaseException | None = None

    @contextlib.contextmanager
    def not_the_files_fault(self) -> Iterator[None]:
        """Marks an error raised inside, so that `load` does not report it as damage."""
        try:
            yield
        except Exception as error:
            self.foreign_error = error
            raise

    def place(self, storage: UntypedStorage, location: str) -> UntypedStorage:
        """`storage` on the device that the caller chose."""
        with self.not_the_files_fault():
            return self.placement(storage, location)

    def unpickle(self, file: IO[bytes], fetch: Callable[[str, int], UntypedStorage]) -> tuple[Any, dict[str, Any]]:
        """The object in `file`, and its storages by key. `fetch(key, nbytes)` makes each of them on the CPU."""
        storages: dict[str, LoadedStorage] = {}

        def persistent_load(unpickler: Any, reference: Any) -> LoadedStorage:
            tag, dtype, key, location, count, *view = reference if isinstance(reference, tuple) else ()
            described = isinstance(dtype, _core.dtype) and isinstance(key, str) and isinstance(location, str)
            if tag != "storage" or not described or type(count) is not int or view not in ([], [None]):
                raise ValueError("it refers to a storage in an unknown way")
            if key not in storages:
                storages[key] = LoadedStorage(self.place(fetch(key, count * dtype.itemsize), location), dtype)
            return storages[key] if storages[key].dtype == dtype else LoadedStorage(storages[key], dtype)

        base = _SafeUnpickler if self.safe else _trusting_unpickler(self.pickle_module, self)
        kind = type("Unpickler", (base,), {"persistent_load": persistent_load})
        try:
            return kind(file, **self.pickle_arguments).load(), storages
        finally:
            storages = {}  # the class above is freed only by the collector, and must not hold the weights until then
