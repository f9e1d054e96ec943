"""Submitted and finished jobs, so that a rerun pays for none of them twice."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from os import PathLike, fsync
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Lock
from typing import Any

FORMAT = 2

_lock = Lock()


@dataclass(frozen=True)
class Record:
    """One job. It has no id while it is being submitted, and no counts until it has finished.

    It holds ``pairs`` pairs, dealt in turn to the ``slots`` of the patches in ``placement``.
    ``counts`` has a row of shots for each pair, and those that fired are its first column.
    """

    job_id: str | None = None
    pairs: int = 0
    placement: list[Any] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    counts: Any = None
    seconds: float | None = None

    def is_laid_out_as(self, other: "Record") -> bool:
        # As JSON, in which tuples and lists are the same.
        ours, theirs = (json.dumps([r.pairs, r.placement, r.slots]) for r in (self, other))
        return ours == theirs


class Journal:
    """Files jobs by their call, and by how often that call has succeeded before.

    A repeated call thus gets new shots, while a rerun meets its calls' files in the same order.
    This one is held in memory, and keeps only the jobs of calls that failed.
    """

    folder: Path | None = None

    def __init__(self) -> None:
        self._turns: dict[str, set[int]] = defaultdict(set)
        self._records: dict[str, Record] = {}

    @contextmanager
    def call(self, digest: str) -> Iterator[str]:
        """The prefix of a call's entries. A call that fails gets the same one next time."""
        with _lock:
            turn = next(turn for turn in count() if turn not in self._turns[digest])
            self._turns[digest].add(turn)
        try:
            yield f"{digest}-{turn}"
        except BaseException:
            self._turns[digest].discard(turn)
            raise
        self._close(digest, turn)

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in list(self._records) if name.startswith(prefix))

    def read(self, name: str) -> Record | None:
        return self._records.get(name)

    def claim(self, name: str, record: Record) -> bool:
        """Write a new entry, unless somebody else just has."""
        return self._records.setdefault(name, record) is record

    def write(self, name: str, record: Record) -> None:
        self._records[name] = record

    def delete(self, name: str) -> None:
        self._records.pop(name, None)

    def address(self, name: str) -> str:
        """Tells an entry from those of all other journals."""
        return f"{id(self)}/{name}"

    def how_to_resume(self) -> str:
        return "Repeating the call will fetch it. Set journal= to resume in another process"

    def how_to_resend(self, name: str) -> str:
        return "To send it anew, call set_readout again"

    def _close(self, digest: str, turn: int) -> None:
        for name in self.names(f"{digest}-{turn}-"):
            self.delete(name)
        with _lock:
            self._turns[digest].discard(turn)
            if not self._turns[digest]:
                del self._turns[digest]


class FolderJournal(Journal):
    """A JSON file for each job, which outlasts the process."""

    folder: Path

    def __init__(self, folder: str | PathLike[str]) -> None:
        super().__init__()
        self.folder = Path(folder).expanduser().absolute()
        if self.folder.is_file():
            raise ValueError(f"journal must be a folder, but {self.folder} is a file")

    def names(self, prefix: str) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{prefix}*.json"))

    def read(self, name: str) -> Record | None:
        try:
            content = self._path(name).read_bytes()
        except FileNotFoundError:
            return None
        try:
            # A claim is empty for a moment.
            return _parse(json.loads(content)) if content else Record()
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(
                f"cannot read the journal entry {self._path(name)} ({error}); "
                "delete it to redo its job"
            ) from error

    def claim(self, name: str, record: Record) -> bool:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._path(name).touch(exist_ok=False)
        except FileExistsError:
            return False
        try:
            self.write(name, record)
        except OSError:
            self.delete(name)
            raise
        return True

    def write(self, name: str, record: Record) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        content = json.dumps({"format": FORMAT, **vars(record)}, default=lambda a: a.tolist())
        with NamedTemporaryFile("w", dir=self.folder, suffix=".tmp", delete=False) as file:
            file.write(content)
            file.flush()
            fsync(file.fileno())
        Path(file.name).replace(self._path(name))

    def delete(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def address(self, name: str) -> str:
        return str(self._path(name))

    def how_to_resume(self) -> str:
        return "It is in the journal, and a rerun will fetch it"

    def how_to_resend(self, name: str) -> str:
        return f"To send it anew, delete {self._path(name)}"

    def _close(self, digest: str, turn: int) -> None:
        """The entries stay, and so the turn stays taken."""

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"


def _parse(fields: dict[str, Any]) -> Record:
    version = fields.pop("format")
    if version == 1:
        pairs = zip(fields["hits"], fields["shots"], strict=True)
        return Record(fields["job_id"], counts=[[h, shots - h] for h, shots in pairs] or None)
    if version != FORMAT:
        raise ValueError(f"it has format {version!r} and this version reads up to {FORMAT}")
    return Record(**fields)
