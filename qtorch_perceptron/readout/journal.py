"""A folder of submitted and finished jobs, so that a rerun pays for none of them twice."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from os import PathLike, fsync
from pathlib import Path
from tempfile import NamedTemporaryFile

FORMAT = 1


@dataclass(frozen=True)
class Record:
    """A job's id and, once it has finished, the hits and shots of each of its circuits."""

    job_id: str
    hits: list[int] = field(default_factory=list)
    shots: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    """One job's file."""

    path: Path

    def read(self) -> Record | None:
        if not self.path.exists():
            return None
        try:
            fields = json.loads(self.path.read_bytes())
            version = fields.pop("format")
            if version != FORMAT:
                raise ValueError(f"it has format {version!r} and this version reads {FORMAT}")
            return Record(**fields)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(
                f"cannot read the journal entry {self.path} ({error}); delete it to redo its job"
            ) from error

    def write(self, record: Record) -> None:
        with NamedTemporaryFile("w", dir=self.path.parent, suffix=".tmp", delete=False) as file:
            json.dump({"format": FORMAT, **asdict(record)}, file)
            file.flush()
            fsync(file.fileno())
        Path(file.name).replace(self.path)


class Journal:
    """Files jobs by the content of their call, and by how often that call has succeeded before.

    A repeated call thus gets new shots, while a rerun meets its calls' files in the same order.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if self.folder.is_file():
            raise ValueError(f"journal must be a folder, but {self.folder} is a file")
        self._completed: Counter[str] = Counter()

    @contextmanager
    def call(self, digest: str) -> Iterator[str]:
        """The prefix of a call's files. A call that fails gets the same one next time."""
        self.folder.mkdir(parents=True, exist_ok=True)
        yield f"{digest}-{self._completed[digest]}"
        self._completed[digest] += 1

    def entry(self, name: str) -> Entry:
        return Entry(self.folder / f"{name}.json")
