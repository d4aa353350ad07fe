"""The only ways that a function is compiled."""

import ast
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import register_jitable

_IMPORT_ROOT = Path(__file__).parents[2]


def compiled(signature: Any = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba.njit, with a cache if numba has a place for one.

    A read-only install with no home folder has none, and then compiles in each process. A shared
    temporary folder will not do: the cache holds pickles, which another user could put there.
    """

    options["no_cfunc_wrapper"] = True  # nothing here is called from C

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        with suppress(RuntimeError):  # no writable cache directory
            dispatcher._cache = _SourceKeyedCache(function)
        if signature is not None:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return decorate


def called_from_compiled(fastmath: bool | set[str] = False) -> Callable[[Callable[..., Any]], Any]:
    """It becomes part of its callers, and compiles sooner than one that Python can call too."""
    return register_jitable(fastmath=fastmath, error_model="numpy")


def has_empty_cache(dispatcher: Any) -> bool:
    """Return whether `dispatcher` has a cache with no entry for the current source."""
    kernel_cache = dispatcher._cache
    return isinstance(kernel_cache, _SourceKeyedCache) and kernel_cache.is_empty()


class _SourceKeyedCache(FunctionCache):
    """numba's own key omits the functions and constants that a kernel inlines from other files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _hash_source_with_imports(Path(function.__code__.co_filename))
        # The digest is in the file names too. numba saves the index before the machine code, so
        # with reused names, a second process could load the old code through the new index.
        filename_base = f"{self._impl.filename_base}.{digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, filename_base, digest)

    def is_empty(self) -> bool:
        return not self._cache_file._load_index()


@cache
def _hash_source_with_imports(path: Path) -> str:
    """Hash the content of `path` and of every `scoring` module that it imports, at any depth."""
    paths, digest = [path], hashlib.sha256()
    for source_path in paths:
        digest.update(source_path.read_bytes())
        paths += [each for each in _find_imported_files(source_path) if each not in paths]
    return digest.hexdigest()[:16]


@cache
def _find_imported_files(path: Path) -> list[Path]:
    """Only module-level imports count, as a kernel can use only global names."""
    modules = []
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            modules.append(statement.module)
            modules += [f"{statement.module}.{alias.name}" for alias in statement.names]
    candidates = (
        _IMPORT_ROOT / (module.replace(".", "/") + suffix)
        for module in modules
        if module.partition(".")[0] == "scoring"
        for suffix in (".py", "/__init__.py")
    )
    return list(filter(Path.is_file, dict.fromkeys(candidates)))
