"""An on-disk cache for compiled kernels that survives upgrades, corrupt files and full disks.

Numba validates a cache entry against the file that defines the function, and no other. The machine code
also contains the functions and constants of imported modules, and pip keeps the cache on upgrade.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pickle import loads
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

# Matches module-level imports. Parsing the modules with `ast` would add tens of milliseconds to start-up.
_IMPORT_STATEMENT = re.compile(r"^(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """Numba's function cache, keyed by the source of the kernel's module and of all that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_hash = _hash_module_with_dependencies(function.__module__)
        self._cache_file = _VerifiedCacheFile(self.cache_path, self._impl.filename_base, source_hash)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # The kernel is compiled already, and the next process compiles it again.
            super().save_overload(signature, result)


class _VerifiedCacheFile(IndexDataCacheFile):
    """The index and data files of one kernel. Any entry that fails verification is a cache miss.

    Numba writes the index before the data, and reuses data file names. After a failed or concurrent
    write, a valid index can therefore refer to the machine code of another version or signature.
    """

    def __init__(self, directory: str, filename_base: str, source_hash: str) -> None:
        super().__init__(directory, filename_base, source_hash)
        # Numba compares `_version` before it unpickles the index, which can name classes that were removed.
        self._version += f"-{source_hash}"

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((key, data))
        super().save(key, (self._compute_checksum(payload), payload))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling a corrupt file can raise any exception type.
            checksum, payload = super().load(key)
            if checksum == self._compute_checksum(payload):
                saved_key, data = loads(payload)
                if saved_key == key:
                    return data
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}

    def _compute_checksum(self, payload: bytes) -> bytes:
        return sha256(self._version.encode() + payload).digest()


@cache
def _hash_module_with_dependencies(module_name: str) -> str:
    """Hash the source of a module and of the modules that it imports from its package, transitively."""
    source_hashes: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in source_hashes:
            source_hashes[name], dependencies = _scan_module(name)
            pending.extend(dependencies)
    return sha256(b"".join(source_hashes[name] for name in sorted(source_hashes))).hexdigest()


@cache
def _scan_module(module_name: str) -> tuple[bytes, list[str]]:
    """Return the hash of an imported module's source, and its direct dependencies in the same package."""
    module: Any = sys.modules[module_name]
    source = module.__loader__.get_data(module.__file__)
    root_package = module_name.partition(".")[0]
    dependencies = [
        name
        for name in _iter_imported_names(source.decode(), module.__package__)
        if name.partition(".")[0] == root_package and hasattr(sys.modules.get(name), "__file__")
    ]
    return sha256(source).digest(), dependencies


def _iter_imported_names(source: str, package: str) -> Iterator[str]:
    """Yield the qualified names in the module-level imports of `source`. Not all of them are modules."""
    for parent, targets in _IMPORT_STATEMENT.findall(source):
        names = re.findall(r"[\w.]+", targets)
        if parent:
            parent = resolve_name(parent, package)
            yield parent
            yield from (f"{parent}.{name}" for name in names)
        else:
            yield from names
