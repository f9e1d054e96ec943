"""Running workloads: on which qubits, under which name in the journal, and within which budget."""

import json
import logging
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, isinf
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.transpiler import PassManager
from tqdm.auto import tqdm

from qtorch_perceptron.circuits.chip import Chip
from qtorch_perceptron.circuits.compiling import Compiler
from qtorch_perceptron.circuits.packing import Packing
from qtorch_perceptron.circuits.placement import Patch, Placement
from qtorch_perceptron.circuits.programs import Tallies
from qtorch_perceptron.circuits.synthesis import Synthesis
from qtorch_perceptron.devices.budget import ShotBudgetError
from qtorch_perceptron.devices.cost import Cost
from qtorch_perceptron.devices.jobs import Account, Job, JobError
from qtorch_perceptron.devices.journal import Record
from qtorch_perceptron.readout.base import Demand
from qtorch_perceptron.readout.calibration import Calibration
from qtorch_perceptron.readout.site import Site
from qtorch_perceptron.readout.workload import Workload

logger = logging.getLogger(__name__)

PROGRESS_DELAY = 5.0
# The gates by which compiled circuits differ. A device may gain or lose others at any time.
_BASIS = frozenset({"cx", "cz", "ecr", "rx", "rzz", "sx", "u"})

Send = Callable[[Job], Record]


@dataclass(frozen=True)
class Measured:
    """For each pair of ``work``, its counts and the patch that it ran on."""

    work: Workload
    counts: Tallies
    slots: NDArray[np.intp]
    calibration: Calibration | None


class Dispatcher:
    """All that the copies of a sampler's readout share."""

    def __init__(
        self,
        account: Account,
        synthesis: Synthesis,
        pass_manager: PassManager | None,
        packing: Packing | None,
        mitigate: bool,
        max_circuits: int | None,
    ) -> None:
        self.account, self.synthesis, self.pass_manager = account, synthesis, pass_manager
        self.packing, self.mitigate, self.max_circuits = packing, mitigate, max_circuits
        self.sites: dict[int, Site] = {}
        # The shots of a plan that was logged, whose calls need no line each.
        self._announced = 0

    def site(self, qubits: int, placement: Placement | None = None) -> Site:
        """Where neurons of this width run: on ``placement``, or else where they did before."""
        provider, site = self.account.provider, self.sites.get(qubits)
        target = provider.target(qubits + self.synthesis.ancillas)
        if site and site.compiler.target is target and placement in (None, site.program.placement):
            return site
        compiler = Compiler(target, self.pass_manager, provider.takes_diagonals)
        if placement is None:
            placement = self.synthesis.place(qubits, compiler, self.packing)
        if len(placement) > 1 and len(placement) * qubits > (provider.max_qubits or np.inf):
            raise ValueError(
                f"pack=True makes a circuit of {len(placement) * qubits} qubits, too wide for "
                f"{provider.name} to simulate whole: use samplers.fake_device, or set max_patches"
            )
        site = Site(self.account, self.synthesis, compiler, qubits, placement, self.max_circuits)
        self.sites[qubits] = site
        return site

    def plan(self, demands: Sequence[Demand], shots: int, work: Workload | None = None) -> Cost:
        """The cost of calls and of the calibrations that they need. ``work`` has their pairs."""
        if any(isinf(demand.calls) for demand in demands):
            raise ShotBudgetError(
                "this work has no end in sight, so its cost has no bound, and nothing of it was "
                "submitted. Limit its epochs or steps, and give its data a length"
            )
        sites = {self.site(demand.qubits) for demand in demands if demand.pairs}
        gates = max((site.two_qubit_gates(work) for site in sites), default=0)
        return replace(self._price(demands, shots, work), two_qubit_gates=gates)

    def approve(self, demands: Sequence[Demand], shots: int, what: str) -> None:
        """Without a limit, a simulator needs no plan, and work need not have an end."""
        is_endless = any(isinf(demand.calls) for demand in demands)
        if self.account.budget.is_limited or not (self.account.provider.local or is_endless):
            self._check(self.plan(demands, shots), demands, shots, what)

    def run(self, work: Workload, stream: str | None, send: Send) -> Measured:
        if not len(work):
            empty = np.zeros((0, work.outcomes), np.int64)
            return Measured(work, empty, np.zeros(0, np.intp), None)
        with self.account.journal.call(self._digest(work, stream)) as call:
            site = self._resume_site(work.qubits, call)
            work = work if site.program.is_template else work.repeats_together()
            names = f"{call}-{site.tag}"
            calibration = []
            if self.mitigate and site.calibration is None:
                calibration = site.jobs(site.calibration_work(work.shots), f"{names}-calibration")
            jobs = site.jobs(work, f"{names}-readout")
            self._approve_jobs(site, work, [*calibration, *jobs], "this call")
            if calibration:
                site.calibrate(self._run(calibration, send)[0])
                if len(site.slots) < site.program.slots:
                    jobs = site.jobs(work, f"{names}-readout")
                    self._approve_jobs(site, work, jobs, "the work after the calibration")
            return Measured(work, *self._run(jobs, send), site.calibration)

    def _digest(self, work: Workload, stream: str | None) -> str:
        """Everything that could change a call's counts, apart from its qubits."""
        provider = self.account.provider
        if provider.local and self.account.journal.folder is None:
            return "free"
        target = provider.target(work.qubits + self.synthesis.ancillas)
        gates = sorted(_BASIS.intersection(target.operation_names if target else ()))
        context = [
            *(provider.name, provider.settings(), gates),
            *(self.synthesis.name, self.packing and vars(self.packing), stream),
        ]
        return work.digest(json.dumps(context, sort_keys=True), work.outcomes)

    def _resume_site(self, qubits: int, call: str) -> Site:
        """A call that has jobs in the journal goes on where they ran."""
        journal = self.account.journal
        if self.account.provider.local:
            # Its error rates are in the call's name, so it picks the same qubits again.
            for name in journal.names(f"{call}-") if journal.folder is None else ():
                journal.delete(name)  # A failed call's, which may have had other pairs.
            return self.site(qubits)
        for name in journal.names(f"{call}-"):
            record = journal.read(name)
            if record is None or not record.pairs:
                continue
            if self.pass_manager is None and name.startswith(f"{call}-own-"):
                return self.site(qubits, tuple(map(Patch.from_json, record.placement)))
            if record.counts is None and not name.startswith(f"{call}-{self.site(qubits).tag}-"):
                raise JobError(
                    f"job {record.job_id} is out for these readouts, but its circuit was compiled "
                    "in another way. To fetch it, use the same pass_manager, with the same "
                    f"seed_transpiler. {journal.how_to_resend(name)}"
                )
        return self.site(qubits)

    def _approve_jobs(self, site: Site, work: Workload, jobs: list[Job], what: str) -> None:
        """Refuse all of a call or none."""
        unpaid = [job for job in jobs if not self.account.is_paid(job.name)]
        provider = self.account.provider
        if reused := len(jobs) - len(unpaid):
            logger.warning("jobs taken from the journal, not run again: %d", reused)
        cost = sum((job.cost for job in unpaid), Cost())
        if unpaid and reused and site.program.placement:
            chip = Chip(site.compiler.target)
            if not all(patch.works_on(chip) for patch in site.program.placement):
                raise JobError(
                    f"this run started on qubits that {provider.name} no longer has in service: "
                    "try again later, or start afresh with another journal"
                )
        if unpaid and (not provider.local or self.account.budget.shortfall(cost)):
            cost = replace(cost, two_qubit_gates=site.two_qubit_gates(work))
            self._check(cost, [Demand(work.qubits, len(work))], work.shots, what)
            self._announced -= cost.shots

    def _check(self, cost: Cost, demands: Sequence[Demand], shots: int, what: str) -> None:
        provider = self.account.provider
        if shortfall := self.account.budget.shortfall(cost):
            advice = self._what_would_fit(demands, shots)
            raise ShotBudgetError(
                f"{what} {shortfall}; nothing of it was submitted to {provider.name} "
                f"({cost}). {advice}"
            )
        if cost.shots > self._announced and not provider.local:
            logger.warning("%s on %s: %s", what.capitalize(), provider.name, cost)
            self._announced = cost.shots

    def _what_would_fit(self, demands: Sequence[Demand], shots: int) -> str:
        def is_over(demands: Sequence[Demand], shots: int) -> bool:
            return bool(self.account.budget.shortfall(self._price(demands, shots)))

        def part(share: float) -> list[Demand]:
            """Fewer of many calls, or a smaller single one."""
            return [
                replace(d, calls=ceil(d.calls * share))
                if d.calls > 1
                else replace(d, pairs=ceil(d.pairs * share))
                for d in demands
            ]

        fewer = bisect(range(1, shots), False, key=lambda shots: is_over(demands, shots))
        share = bisect(range(1, 1000), False, key=lambda n: is_over(part(n / 1000), shots)) / 1000
        ways = [f"shots={fewer}"] * bool(fewer) + [f"{share:.1%} of the work"] * bool(share)
        advice = f"What would fit: {', or '.join(ways)}" if ways else "No part of it would fit"
        return f"{advice}. Or raise the budget"

    def _price(self, demands: Sequence[Demand], shots: int, work: Workload | None = None) -> Cost:
        total, calibrated = Cost(), set()
        for demand in (demand for demand in demands if demand.pairs and demand.calls):
            site, each = self.site(demand.qubits), max(1, round(shots * demand.share))
            total += site.cost(demand.pairs, each, work) * int(demand.calls)
            if self.mitigate and site.calibration is None and site not in calibrated:
                known = site.calibration_work(each)
                total += site.cost(len(known), known.shots, known)
                calibrated.add(site)
        return total

    def _run(self, jobs: list[Job], send: Send) -> tuple[Tallies, NDArray[np.intp]]:
        records = []
        with tqdm(
            desc=self.account.provider.name,
            total=sum(job.cost.circuits for job in jobs),
            unit="circuit",
            delay=PROGRESS_DELAY,
            leave=False,
            disable=len(jobs) < 2,
        ) as progress:
            for job in jobs:
                records.append(send(job))
                progress.update(job.cost.circuits)
        slots = [np.resize(record.slots, record.pairs) for record in records]
        return np.concatenate([record.counts for record in records]), np.concatenate(slots)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sites": {}}
