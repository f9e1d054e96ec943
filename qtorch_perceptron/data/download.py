"""Where public data sets are kept, and how they get there."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_TIMEOUT_SECONDS, _RETRIES = 30, 2
_USER_AGENT = "qtorch-perceptron"


def data_folder() -> Path:
    from platformdirs import user_cache_path  # training on data in memory does without it

    chosen = os.environ.get("QTORCH_PERCEPTRON_DATA")
    return Path(chosen).expanduser() if chosen else user_cache_path("qtorch-perceptron")


def fetch(name: str, url: str, verify: Callable[[Path], object]) -> Path:
    """Return the data folder's file `name`, downloading it if it is not there.

    A download gets that name only once `verify` has raised no ValueError for it.
    """
    path = data_folder() / name
    if path.exists():
        try:
            verify(path)
        except ValueError as error:
            raise ValueError(f"{error} Delete the file to download it again.") from error
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            _download(url, partial)
            verify(partial)
            partial.replace(path)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {path.name} ({error}). Get it from {url} and save it as {path}, "
            "or set QTORCH_PERCEPTRON_DATA to a folder that has it."
        ) from error
    return path


def fetch_exact(name: str, url: str, md5: str) -> Path:
    """`fetch` a file whose publisher gives its MD5 sum."""

    def verify(path: Path) -> None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        if digest.hexdigest() != md5:
            raise ValueError(f"{path}: cut off or changed, as its MD5 sum is not {md5}.")

    return fetch(name, url, verify)


def _download(url: str, path: Path) -> None:
    import pooch  # training on data in memory does without it

    files = pooch.Pooch(path.parent, "", {path.name: None}, {path.name: url}, _RETRIES)
    downloader = pooch.HTTPDownloader(
        sys.stderr.isatty(), headers={"User-Agent": _USER_AGENT}, timeout=_TIMEOUT_SECONDS
    )
    files.fetch(path.name, downloader=downloader)
