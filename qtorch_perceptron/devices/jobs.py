"""A job's life: claim its entry, submit it or find it again, wait, and say why it failed."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

from qiskit.primitives import BasePrimitiveJob, SamplerPubLike, SamplerPubResult

from qtorch_perceptron.devices.budget import Budget
from qtorch_perceptron.devices.cost import Cost
from qtorch_perceptron.devices.journal import Journal, Record
from qtorch_perceptron.devices.provider import Provider

logger = logging.getLogger(__name__)

OnSent = Callable[[Cost], None]

# This process's jobs that are still out, by entry. Not every provider finds one by its id.
_awaited: dict[str, BasePrimitiveJob] = {}


class JobError(RuntimeError):
    """A sampler's job did not return its shots."""


@dataclass(frozen=True)
class Job:
    """Work for one job, and the name of its journal entry."""

    name: str
    record: Record
    cost: Cost
    shots: int
    pubs: Callable[[], Sequence[SamplerPubLike]]
    count: Callable[[Sequence[SamplerPubResult]], Any]


class Account:
    """The one way to a provider: all that is sent passes its budget and its journal.

    ``spent`` adds up its jobs, and ``jobs`` lists those on a provider that is not local.
    """

    def __init__(self, provider: Provider, budget: Budget, journal: Journal) -> None:
        self.provider, self.budget, self.journal = provider, budget, journal
        self.spent = Cost()
        self.jobs: list[dict[str, Any]] = []

    def is_paid(self, name: str) -> bool:
        """Whether an entry's job must not be sent again. An unfinished local one is simply lost."""
        record = self.journal.read(name)
        return record is not None and (record.counts is not None or not self.provider.local)

    def run(self, job: Job, seed: int, on_sent: OnSent | None = None) -> Record:
        """A job's record with its counts, from the journal if it is there."""
        try:
            sent = None if self.is_paid(job.name) else self._send(job, seed, on_sent)
            record = self._collect(job, sent)
        except KeyboardInterrupt as interrupt:
            if handle := _awaited.get(self.journal.address(job.name)):
                note = (
                    f"{self._title(handle.job_id())} is still out. {self.journal.how_to_resume()}"
                )
                # Lightning swallows the interrupt, and with it the note.
                logger.warning("%s", note)
                interrupt.add_note(note)
            raise
        if not self.provider.local:
            self.jobs.append(
                {
                    "id": record.job_id,
                    "circuits": job.cost.circuits,
                    "shots": job.cost.shots,
                    "estimated_seconds": job.cost.device_seconds,
                    "billed_seconds": record.seconds,
                    "from_journal": sent is None,
                }
            )
        return record

    def _send(self, job: Job, seed: int, on_sent: OnSent | None) -> BasePrimitiveJob | None:
        """Submit a job, unless another process has claimed it."""
        pubs, local = job.pubs(), self.provider.local
        seconds = max(self.budget.seconds_left, math.ceil(job.cost.device_seconds))

        def submit() -> BasePrimitiveJob | None:
            self.budget.charge(job.cost)
            claimed = False
            try:
                # The claim comes first, so that even a kill in mid-submission leaves a trace.
                claimed = local or self.journal.claim(job.name, job.record)
            finally:
                if not claimed:
                    self.budget.adjust(job.cost * -1)
            if not claimed:
                return None
            handle = self._submit(job, pubs, seed, seconds)
            if on_sent is not None:
                on_sent(job.cost)
            if not local:
                _awaited[self.journal.address(job.name)] = handle
                self._write(job, replace(job.record, job_id=handle.job_id()))
            return handle

        return submit() if local else _uninterrupted(submit)

    def _submit(
        self, job: Job, pubs: Sequence[SamplerPubLike], seed: int, seconds: float
    ) -> BasePrimitiveJob:
        try:
            handle = self.provider.submit(pubs, job.shots, seed=seed, seconds=seconds)
        except Exception as error:
            if not self.provider.was_refused(error):
                raise self._may_be_out(job, f"submitting it raised {_cause(error)}") from error
            self.journal.delete(job.name)
            self.budget.adjust(job.cost * -1)
            raise JobError(f"{self.provider.name} refused a job: {_cause(error)}") from error
        self.spent += job.cost
        return handle

    def _collect(self, job: Job, sent: BasePrimitiveJob | None) -> Record:
        address, record = self.journal.address(job.name), self.journal.read(job.name) or job.record
        if record.pairs and not record.is_laid_out_as(job.record):
            raise JobError(
                f"another run has just sent these pairs to {self.provider.name}, on other qubits "
                "or in other jobs. Run again to take its results"
            )
        if record.counts is not None:
            return record
        handle = sent or self._find(job, record)
        try:
            results = handle.result()
        except Exception as error:
            advice = f". {self.journal.how_to_resume()}. {self.journal.how_to_resend(job.name)}"
            if self.provider.has_failed(handle):
                _awaited.pop(address, None)
                self.journal.delete(job.name)
                advice = ""
            title = self._title(handle.job_id())
            raise JobError(f"{title} gave no result: {_cause(error)}{advice}") from error
        billed = self.provider.billed(handle)
        if sent and billed is not None:
            self.budget.adjust(Cost(device_seconds=billed - job.cost.device_seconds))
        record = replace(
            job.record, job_id=handle.job_id(), counts=job.count(results), seconds=billed
        )
        self._write(job, record)
        _awaited.pop(address, None)
        return record

    def _find(self, job: Job, record: Record) -> BasePrimitiveJob:
        handle = _awaited.get(self.journal.address(job.name))
        if handle is not None and record.job_id in (None, handle.job_id()):
            return handle
        if record.job_id is None:
            raise self._may_be_out(job, "another run began to submit it, and has not noted its id")
        try:
            return self.provider.fetch(record.job_id)
        except Exception as error:
            raise JobError(
                f"cannot fetch {self._title(record.job_id)} ({_cause(error)}), so try again later. "
                f"{self.journal.how_to_resend(job.name)}"
            ) from error

    def _write(self, job: Job, record: Record) -> None:
        try:
            self.journal.write(job.name, record)
        except OSError as error:
            raise JobError(
                f"cannot note {self._title(record.job_id)} in the journal: {_cause(error)}"
            ) from error

    def _may_be_out(self, job: Job, reason: str) -> JobError:
        return JobError(
            f"a job may be out on {self.provider.name}: {reason}. It will not be sent again "
            "unasked, so look at your provider's list of jobs. "
            f"{self.journal.how_to_resend(job.name)}"
        )

    def _title(self, job_id: str | None) -> str:
        return f"job {job_id} on {self.provider.name}"


def _uninterrupted(step: Callable[[], Any]) -> Any:
    """Ctrl-C reaches only the main thread, and leaving the block waits for the worker."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: None).result()  # A worker that is still starting is not waited for.
        return pool.submit(copy_context().run, step).result()


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
