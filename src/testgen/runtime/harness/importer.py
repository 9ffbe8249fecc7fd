"""Import an operator or a test from its path, whatever the file is called and wherever it lies."""

import ast
import functools
import importlib.machinery
import importlib.util
import io
import itertools
import linecache
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, ModuleType

_serial = itertools.count()
_added: list[Path] = []  # to sys.path
_siblings: dict[Path, list[str]] = {}  # the local modules that each file's first import brought in
_loaded: dict[ModuleType, list[ModuleType]] = {}  # with each module that `load` gave, itself included


class _Loader(importlib.machinery.SourceFileLoader):
    """Compiles from the source every time: cached bytecode misses an edit made within the same second."""

    def __init__(self, name: str, path: Path, skipped_lines: Collection[int], text: str | None = None) -> None:
        super().__init__(name, str(path))
        self._skipped_lines, self._text = skipped_lines, text

    def get_code(self, fullname: str) -> CodeType:
        tree = parse(self.path, self._text)
        skipped = set(self._skipped_lines)
        tree.body = [_disarmed(statement) if statement.lineno in skipped else statement for statement in tree.body]
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)


def _disarmed(statement: ast.stmt) -> ast.stmt:
    """An import is still tried, for whatever else uses it."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return ast.copy_location(ast.Pass(), statement)
    ignore = ast.ExceptHandler(ast.Name("ImportError", ast.Load()), None, [ast.Pass()])
    return ast.copy_location(ast.Try([statement], [ignore], [], []), statement)


def parse(path: str | Path, text: str | None) -> ast.Module:
    """The file, or the text that stands in for it."""
    return ast.parse(Path(path).read_bytes() if text is None else text, str(path))


def load(path: Path, skipped_lines: Collection[int] = (), text: str | None = None) -> ModuleType:
    """A new module each time, under a name that can't shadow another. `text` stands in for the file's contents."""
    path = path.resolve()
    linecache.cache.pop(str(path), None)
    if text is not None:  # for tracebacks and `inspect`; with no time of change, the disk is never consulted
        linecache.cache[str(path)] = len(text), None, io.StringIO(text, newline=None).readlines(), str(path)
    package = _package_of(path, parse(path, text))
    name = f"{package}.{path.stem.replace('.', '_')}" if package else f"testgen_module_{next(_serial)}"
    loader = _Loader(name, path, skipped_lines, text)
    spec = importlib.machinery.ModuleSpec(name, loader, origin=str(path))
    spec.has_location = True
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    with _own_siblings(path):
        before = set(sys.modules)
        loader.exec_module(module)
        _loaded[module] = [module, *(each for key, each in list(sys.modules.items()) if key not in before)]
    return module


def counterpart(cls: type, module: ModuleType | None) -> type:
    """The same class as a later import of the operator defines it; itself if that import didn't define it again."""
    file = _file_of(sys.modules.get(cls.__module__))
    for each in _loaded.get(module, ()) if module and file else ():
        if _file_of(each) == file:
            with suppress(AttributeError):
                found = functools.reduce(getattr, cls.__qualname__.split("."), each)
                return found if isinstance(found, type) else cls
    return cls


def _file_of(module: object) -> str:
    return getattr(module, "__dict__", {}).get("__file__") or ""


@contextmanager
def _own_siblings(path: Path) -> Iterator[None]:
    """A later import of a file gets new copies of its local modules too, so that it shares no state with the first."""
    earlier = {name: sys.modules.pop(name) for name in _siblings.get(path, ()) if name in sys.modules}
    before = set(sys.modules)
    try:
        yield
    finally:
        _siblings.setdefault(path, [name for name in set(sys.modules) - before if _is_local(name)])
        sys.modules.update(earlier)


def _is_local(name: str) -> bool:
    """Whether it is Python source that was found only because we put its folder on the path."""
    file = _file_of(sys.modules[name])
    place = name.replace(".", "/")
    return any(file in (f"{folder}/{place}.py", f"{folder}/{place}/__init__.py") for folder in _added)


def _package_of(path: Path, tree: ast.Module) -> str | None:
    """Make the file's siblings importable, and set up the packages around it if it imports through them."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    _add_to_path(path.parent)
    modules = [alias.name for node in imports if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in imports if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    for folder in path.parents:
        named = [module for module in modules if module.partition(".")[0] == folder.name]
        if any(_leads_to_file(folder.parent, module) for module in named) and not _is_checkout(folder):
            _add_to_path(folder.parent)
    depth = max((node.level for node in imports if isinstance(node, ast.ImportFrom)), default=0)
    if not depth:
        return None
    while depth < len(path.parents) and (path.parents[depth] / "__init__.py").is_file():
        depth += 1
    folders = path.parents[:depth][::-1]
    _add_to_path(folders[0].parent)
    # Bare packages: their __init__ would import the operator itself, demo code and all, and much else.
    name = f"testgen_package_{next(_serial)}"
    for index, folder in enumerate(folders):
        if index:
            name += f".{folder.name.replace('.', '_')}"
        sys.modules[name] = _LazyPackage(name, folder)
    return name


class _LazyPackage(ModuleType):
    """Runs its `__init__` only when asked for a name that is no submodule."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self.__path__ = [str(folder)]
        self.__package__ = name
        self.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        self.__spec__.submodule_search_locations = self.__path__
        self._pending = [folder / "__init__.py"] if (folder / "__init__.py").is_file() else []

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or not self._pending or _leads_to_file(self._pending[0].parent, name):
            raise AttributeError(f"package {self.__path__[0]!r} has no attribute {name!r}")
        source = self._pending.pop()
        self.__file__ = str(source)
        exec(_Loader(self.__name__, source, ()).get_code(self.__name__), vars(self))
        return getattr(self, name)


def _is_checkout(folder: Path) -> bool:
    """A repository that is named after the package in it. What lies beside it is none of the operator's."""
    return (folder / folder.name / "__init__.py").is_file() and not (folder / "__init__.py").is_file()


def _leads_to_file(root: Path, module: str) -> bool:
    stem = root.joinpath(*module.split("."))
    return stem.with_name(f"{stem.name}.py").is_file() or (stem.is_dir() and any(stem.glob("*.py")))


def _add_to_path(folder: Path) -> None:
    """After the standard library, so that a `copy.py` or a `select.py` shadows nothing, and before site-packages."""
    if str(folder) not in sys.path:
        standard = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
        last = max(
            (i for i, entry in enumerate(sys.path) if entry.startswith(standard) and "-packages" not in entry),
            default=-1,
        )
        sys.path.insert(last + 1, str(folder))
        _added.append(folder)
