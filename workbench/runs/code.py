"""A fingerprint of the user's own code, with all that it calls and captures.

It errs one way: a stale result is worse than a slow one, so what can't be followed has no fingerprint.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
# Names by which code reaches for something that is no value of its own: a file, the environment, other code.
OUTSIDE = re.compile(
    r"open|environ|getenv|argv|File|memmap|imread|\w*fromtxt|from_?(file|pretrained)"
    r"|(safe_)?load(txt|mat|_(?!state_dict$)\w+)?|read(_\w+)?"
)
OUTSIDE_BUILTINS = {"eval", "exec", "input", "globals", "__import__"}
# What Python notes in a class about where and how it was made.
BOOKKEEPING = re.compile(
    r"__(module|doc|dict|weakref|firstlineno|static_attributes|slotnames|annotat\w+|dataclass\w+)__|_abc_impl"
)


class Unknowable(Exception):
    """The code depends on something that can't be hashed."""


def import_code(key: str, name: str) -> Any:
    """The function or class that the user named as `module:function`."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ValueError(f"{key}={name} can't be imported ({error}). Name it as module:function.") from None


def fingerprint(code: object) -> str | None:
    walk = _Walk()
    return walk.digest.hexdigest() if walk.follows(code) else None


def own_modules(code: object) -> set[str]:
    """The names of the user's own modules that the code is drawn from."""
    walk = _Walk()
    walk.follows(code)
    found = {value.__module__ for _, value in walk.seen.values() if isinstance(value, type | FunctionType)}
    return {name for name in found | walk.opened if not _is_library(name)}


def _is_library(module: str | None) -> bool:
    """Whether a module is installed, as against written by the user beside the notebook or script."""
    top = (module or "builtins").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or getattr(sys.modules.get(module or ""), "__file__", None)
    if top == "workbench" or (file is None and top in sys.stdlib_module_names):
        return True
    path = Path(file or "")
    installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(Path(dis.__file__).parent)
    return top != "__main__" and bool(installed)


class _Walk:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.opened: set[str] = set()  # the user's modules that the code takes attributes from
        self.seen: dict[int, tuple[int, object]] = {}  # holds each object, so that its id is never reused

    def follows(self, code: object) -> bool:
        try:
            self.visit(code)
        except (Unknowable, TypeError, ValueError, RuntimeError):  # what can't be reduced raises one of these
            return False
        return True

    def note(self, *parts: object) -> None:
        self.digest.update(repr(parts).encode())

    def visit(self, value: Any) -> None:
        if type(value) in PLAIN:
            self.note(value)
        elif type(value) is tuple:
            self.note("tuple", len(value))
            for item in value:
                self.visit(item)
        elif id(value) in self.seen:
            self.note("again", self.seen[id(value)][0])
        else:
            self.seen[id(value)] = len(self.seen), value
            self.visit(self._parts(value))

    def _parts(self, value: Any) -> object:
        """The simpler things that a value is made of."""
        kind = type(value)
        if kind in (list, dict):
            return kind.__name__, *(value.items() if kind is dict else value)
        if kind in (set, frozenset):
            return "set", *sorted(value, key=repr)
        if kind is CodeType:
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_argcount
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                raise Unknowable
            return _release(value.__name__)
        if isinstance(value, type | FunctionType | BuiltinFunctionType) and _is_installed(value):
            if OUTSIDE.fullmatch(value.__name__):  # under whatever name it was imported
                raise Unknowable
            return _release(value.__module__), value.__qualname__
        if kind is FunctionType:
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            return (
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                vars(value),
                cells,
                *_globals(value, self.opened),
            )
        if isinstance(value, type):
            return value.__bases__, *(item for item in vars(value).items() if not BOOKKEEPING.fullmatch(item[0]))
        if kind is property:
            return value.fget, value.fset
        if kind is functools.cached_property:
            return value.func
        if "__wrapped__" in dir(value):  # a static or class method, or a cached function
            return kind.__name__, value.__wrapped__
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            return value.requires_grad, value.detach().cpu().numpy()
        if kind.__module__.startswith("gymnasium.spaces"):  # less the generator, which any `sample()` sets going
            return kind, vars(value) | {"_np_random": None}
        reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # a singleton, by its name
            return kind, reduced
        return tuple(list(part) if isinstance(part, Iterator) else part for part in reduced)


def _is_installed(value: Any) -> bool:
    """Whether its name says it all. A library's decorator or closure may hold the user's own values."""
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType | type | None) or value.__module__ is not None
    homes = value.__module__, getattr(value, "__globals__", {}).get("__name__")  # `wraps` borrows the first
    return all(map(_is_library, homes)) and "<" not in value.__qualname__


def _release(module: str | None) -> tuple[object, ...]:
    """Which code an installed module holds. Torch, NumPy and Python are what the workbench itself runs on."""
    top = (module or "builtins").partition(".")[0]
    if top in ("workbench", "torch", "numpy", *sys.stdlib_module_names):
        return (module,)
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module, str(getattr(sys.modules.get(top), "__version__", "")), file and Path(file).read_bytes()


def _globals(function: FunctionType, opened: set[str]) -> Iterator[object]:
    """The global values that a function names, and what it takes from the user's own modules."""
    steps = list(_instructions(function.__code__))
    attributes = sorted({step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")})
    names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    modules = [_imported(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    if OUTSIDE_BUILTINS.intersection(names) or any(map(OUTSIDE.fullmatch, names + attributes)):
        raise Unknowable
    yield from modules  # one of the user's own has no fingerprint here, since a worker would read it from disk
    values, done = [function.__globals__.get(name) for name in names], set()
    for value in values:
        if not isinstance(value, ModuleType) or _is_library(value.__name__):
            yield value
        elif "getattr" in names:
            raise Unknowable
        elif value not in done:
            done.add(value)
            opened.add(value.__name__)
            values += [vars(value).get(name) for name in attributes]


def _imported(name: str) -> ModuleType:
    """A module that a function imports when it is called."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unknowable from None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
