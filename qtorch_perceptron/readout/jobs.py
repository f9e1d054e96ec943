"""Running one job: submit it or find it again, wait, and say why it failed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from qiskit.primitives import BasePrimitiveJob, BitArray

from qtorch_perceptron.circuits.programs import Program
from qtorch_perceptron.readout.device import Device
from qtorch_perceptron.readout.journal import Entry, Record

T = TypeVar("T")

# Journalled jobs of this process whose results are still out. Not every provider finds one by id.
_awaited: dict[str, BasePrimitiveJob] = {}


class JobError(RuntimeError):
    """A sampler's job did not return its shots."""


class Job:
    """One sampler job: a part of a workload and, if there is a journal, its entry."""

    def __init__(self, device: Device, program: Program, part: slice, entry: Entry | None) -> None:
        self.device, self.program, self.part, self.entry = device, program, part, entry
        self.circuits: int = part.stop - part.start
        self._record = None if entry is None else entry.read()

    @property
    def is_paid(self) -> bool:
        """Whether its shots can be had without submitting it."""
        record = self._record
        return record is not None and (
            bool(record.hits) or record.job_id in _awaited or self.device.remote
        )

    def resume(self) -> Record:
        """The result of a job that is paid for."""
        assert self._record is not None and self.entry is not None
        job_id = self._record.job_id
        if self._record.hits:
            return self._record
        try:
            handle = _awaited.get(job_id) or self.device.backend.service.job(job_id)
        except Exception as error:
            raise JobError(
                f"cannot fetch job {job_id} from {self.device.name} ({error}); "
                f"try again, or delete {self.entry.path} to submit it anew"
            ) from error
        return self._wait(handle)

    def run(self, submit: Callable[[], BasePrimitiveJob]) -> Record:
        """Submit the job and wait. Ctrl-C cannot fall between a step and its journal entry."""
        if self.entry is None:
            return self._wait(self._submit(submit))
        if self.device.remote:
            return self._wait(_uninterrupted(lambda: self._submit(submit)))
        # A local job would die with the process, so it is seen through to its end.
        return _uninterrupted(lambda: self._wait(self._submit(submit)))

    def _submit(self, submit: Callable[[], BasePrimitiveJob]) -> BasePrimitiveJob:
        try:
            handle = submit()
        except Exception as error:
            raise JobError(f"{self.device.name} refused a job: {_cause(error)}") from error
        if self.entry is not None:
            _awaited[handle.job_id()] = handle
            self.entry.write(Record(handle.job_id()))
        return handle

    def _wait(self, handle: BasePrimitiveJob) -> Record:
        try:
            results = handle.result()
        except Exception as error:
            advice = ""
            if self.entry is not None and _has_failed(handle):
                _awaited.pop(handle.job_id(), None)
                self.entry.path.unlink()
            elif self.entry is not None:
                advice = ". It is in the journal, and a rerun will fetch it"
            raise JobError(
                f"a job on {self.device.name} gave no result: {_cause(error)}{advice}"
            ) from error

        hits: list[int] = []
        shots: list[int] = []
        for result in results:
            bits = result.data.meas
            if not isinstance(bits, BitArray):
                raise ValueError(
                    f"sampler {self.device.name} returned {type(bits).__name__} in place of shots. "
                    "Give it a number of shots, or use no sampler for exact readouts"
                )
            hits += self.program.hits(bits).tolist()
            shots += [bits.num_shots] * bits.size
        if self.entry is None:
            return Record("", hits, shots)
        record = Record(handle.job_id(), hits, shots)
        self.entry.write(record)
        _awaited.pop(record.job_id, None)
        return record


def _uninterrupted(step: Callable[[], T]) -> T:
    """Ctrl-C reaches only the main thread, and leaving the block waits for the worker."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: None).result()  # A worker that is still starting is not waited for.
        return pool.submit(copy_context().run, step).result()


def _has_failed(handle: BasePrimitiveJob) -> bool:
    """After a time-out or a lost connection a job may still finish. Only its status tells."""
    with suppress(Exception):
        status = handle.status()
        return getattr(status, "name", status) in ("ERROR", "CANCELLED")
    return False


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
