"""Loads only the parts of a large package that are used, on a Python that has lazy imports."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


@contextmanager
def lazily(package: str) -> Iterator[None]:
    """Defer the imports by which a package's modules load one another, for those loaded inside.

    Before Python 3.15 this does nothing. The interpreter's own switch is not used, since its
    filter would also change how other threads import.
    """
    if sys.version_info < (3, 15):
        yield
        return
    finder = _LazyPackage(package)
    # A new list, as another thread may be going through the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [each for each in sys.meta_path if each is not finder]


class _LazyPackage:
    """Finds a package's modules, and is their `__lazy_modules__`: the names of all of them."""

    def __init__(self, package: str) -> None:
        self._package = package

    def __contains__(self, name: str) -> bool:
        return name.partition(".")[0] == self._package

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in self else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _LazyLoader(name, spec.loader.path, self)
        return spec


class _LazyLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, lazy_modules: _LazyPackage) -> None:
        super().__init__(name, path)
        self._lazy_modules = lazy_modules

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = self._lazy_modules
        super().exec_module(module)
