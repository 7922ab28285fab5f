"""Values in temporary files. Arrays are written as raw bytes, and memory-mapped when they are loaded.

Most passes return the large arrays of a partition unchanged. Such an array is stored as a reference into
the file that it came from, where `joblib.dump` would write it again: over the three passes that prepare a
dataset, joblib takes three times the disk space and CPU time. It also opens a file for each mapped array.
"""

import mmap
import os
import pickle
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import mkstemp
from typing import IO, Any, NamedTuple

import numpy as np

from mdltree.errors import MDLTreeError

ALIGNMENT = 64
# Smaller ranges are read, because a mapping holds a file descriptor and one call may load from every file.
MIN_MAPPED_BYTES = 1 << 22


class _SpillFile:
    """A file that is deleted when no extent refers to it."""

    def __init__(self, path: str) -> None:
        self.path = path
        weakref.finalize(self, _delete_file, path)


class _Extent(NamedTuple):
    file: _SpillFile
    start: int
    size: int


@dataclass(frozen=True)
class SpilledValue:
    extents: list[_Extent]  # The pickle, followed by its out-of-band buffers.


class SpillSession:
    """Loads the arguments of one call, and saves its results."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._mappings: dict[_SpillFile, np.ndarray] = {}

    def load_value(self, value: Any) -> Any:
        """Return the content of a `SpilledValue`, and any other value unchanged."""
        if not isinstance(value, SpilledValue):
            return value
        extents_by_file = defaultdict(list)
        for extent in value.extents:
            extents_by_file[extent.file].append(extent)
        contents: dict[_Extent, np.ndarray] = {}
        for file, extents in extents_by_file.items():
            contents |= zip(extents, self._read_extents(file, extents), strict=True)
        pickled, *buffers = (contents[extent].data for extent in value.extents)
        return pickle.loads(pickled, buffers=buffers)

    def save_values(self, values: Iterable[Any]) -> list[SpilledValue]:
        with self._translate_os_errors():
            descriptor, path = mkstemp(dir=self.directory)
        file = _SpillFile(path)
        with open(descriptor, "wb", buffering=0) as stream:
            return [self._save_value(value, file, stream) for value in values]

    def _read_extents(self, file: _SpillFile, extents: list[_Extent]) -> list[np.ndarray]:
        offset = min(extent.start for extent in extents)
        byte_count = max(extent.start + extent.size for extent in extents) - offset
        if byte_count < MIN_MAPPED_BYTES:
            content = np.fromfile(file.path, np.uint8, byte_count, offset=offset)
            return [content[start - offset :][:size] for _, start, size in extents]
        if file not in self._mappings:
            # Copy-on-write, because Numba would compile each kernel again for read-only arrays.
            with open(file.path, "rb") as stream:
                mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
            self._mappings[file] = np.frombuffer(mapping, np.uint8)
        return [self._mappings[file][start:][:size] for _, start, size in extents]

    def _save_value(self, value: Any, file: _SpillFile, stream: IO[bytes]) -> SpilledValue:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        extents = []
        for view in (memoryview(pickled), *map(pickle.PickleBuffer.raw, buffers)):
            content = np.frombuffer(view, np.uint8)
            extents.append(self._find_mapped_extent(content) or self._write_extent(content, file, stream))
        return SpilledValue(extents)

    def _find_mapped_extent(self, content: np.ndarray) -> _Extent | None:
        for file, mapping in self._mappings.items():
            start = content.ctypes.data - mapping.ctypes.data
            if 0 <= start < len(mapping):
                return _Extent(file, start, len(content))
        return None

    def _write_extent(self, content: np.ndarray, file: _SpillFile, stream: IO[bytes]) -> _Extent:
        with self._translate_os_errors():
            start = stream.seek(-stream.tell() % ALIGNMENT, os.SEEK_CUR)
            remaining = content.data
            while remaining:
                remaining = remaining[stream.write(remaining) :]
        return _Extent(file, start, len(content))

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MDLTreeError(
                f"Cannot write temporary files in {os.path.dirname(self.directory)!r}: {error.strerror}. "
                "Set TMPDIR to a directory with about 20 bytes free for each cell of the table."
            ) from error


def _delete_file(path: str) -> None:
    with suppress(OSError):  # The executor may have deleted the directory already.
        os.remove(path)
