"""Compressed files and archives, each measured before it is unpacked."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qtorch_perceptron.data import limits

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error)


def plain_name(path: Path) -> Path:
    """The file's name in lower case, without the suffix of a compression."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in _OPENERS else name


def read_bytes(path: Path) -> bytes:
    limits.check_bytes(path.stat().st_size, path)
    if (opener := _OPENERS.get(path.suffix.lower())) is None:
        return path.read_bytes()
    with naming_damage(path), opener(path, "rb") as file:
        # These formats state no size that can be trusted, and seeking keeps nothing in memory.
        limits.check_bytes(file.seek(limits.MAX_BYTES + 1), path)
        file.seek(0)
        return file.read()


def check_zip(path: Path) -> None:
    with naming_damage(path), zipfile.ZipFile(path) as archive:
        _check_sizes(path, (member.file_size for member in archive.infolist()))


def unpack(path: Path, folder: Path) -> None:
    with naming_damage(path):
        if path.suffix.lower() == ".zip":
            check_zip(path)
            with zipfile.ZipFile(path) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(path) as archive:
                _check_sizes(path, (member.size for member in archive))
                archive.extractall(folder, filter="data")


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, tarfile.TarError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: cut off, or cannot be unpacked ({error}).") from error


def _check_sizes(path: Path, sizes: Iterable[int]) -> None:
    total = 0
    for count, size in enumerate(sizes, start=1):
        limits.check_bytes(total := total + size, path)
        if count > limits.MAX_MEMBERS:
            raise ValueError(f"{path}: over the limit of {limits.MAX_MEMBERS:,} files.")
