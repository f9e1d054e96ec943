"""Readouts from a device's response and shot noise, with no circuits."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from torch import Tensor

from qtorch_perceptron.circuits import Compact
from qtorch_perceptron.circuits.chip import Chip
from qtorch_perceptron.circuits.packing import Packing
from qtorch_perceptron.devices import Budget, provider_for
from qtorch_perceptron.devices.fake import FakeDevice, recorded_backend
from qtorch_perceptron.devices.jobs import Account
from qtorch_perceptron.devices.journal import Journal
from qtorch_perceptron.ops import padded, to_sign_tensor
from qtorch_perceptron.readout.base import Readout, Seed
from qtorch_perceptron.readout.calibration import ALL, MIN_SHOTS, Calibration
from qtorch_perceptron.readout.counts import Counts
from qtorch_perceptron.readout.dispatch import Dispatcher
from qtorch_perceptron.readout.exact import SimulatedReadout
from qtorch_perceptron.readout.response import Response
from qtorch_perceptron.readout.site import Site
from qtorch_perceptron.signs import distributions, num_qubits

# Past this, one noisy circuit takes many seconds to simulate, and devices keep no signal.
MAX_QUBITS = 8
_CHUNK_VALUES = 2**18


class NoisyReadout(SimulatedReadout):
    """What a sampler with the same options would measure, by the response of its patches.

    Args:
        noise: A fake device or its name, the error rate of every two-qubit gate, or a real run's
            folder or ``methods.json``. For the first two, the calibration circuits are simulated
            once. It may also be a ``Response`` for each number of qubits.
        shots: Shots per circuit.
        seed: Repeats the whole sequence of shot noise.
        mitigate: Undo the device's damping.
        pack: Deal the pairs to the device's healthy patches. It always mitigates.
        max_patches: The most patches to pack.
        patch_gap: The idle qubits to leave between two patches.
    """

    def __init__(
        self,
        noise: float | str | PathLike[str] | FakeDevice | Mapping[int, Response],
        *,
        shots: int = 1024,
        seed: Seed = None,
        mitigate: bool = False,
        pack: bool = False,
        max_patches: int | None = None,
        patch_gap: int = 0,
    ) -> None:
        super().__init__(shots, seed)
        self.packing, self.mitigate = Packing.of(pack, max_patches, patch_gap), mitigate or pack
        self._saved: Mapping[int, Response] = {}
        self._source: float | tuple[str, float] | None = None
        if isinstance(noise, Real) and not isinstance(noise, bool):
            if not 0 <= float(noise) <= 0.75:
                raise ValueError(f"noise={noise} is an error rate, so it lies from 0 to 0.75")
            self._source, self._name = float(noise), f"a two-qubit error rate of {noise:g}"
        elif isinstance(noise, str) and noise.isidentifier() and not _methods_file(noise).is_file():
            self._take(FakeDevice(recorded_backend(noise)))
        elif isinstance(noise, FakeDevice):
            self._take(noise)
        elif isinstance(noise, str | PathLike):
            self._keep(_read_responses(_methods_file(noise)))
        elif isinstance(noise, Mapping) and {type(r) for r in noise.values()} == {Response}:
            self._keep(noise)
        else:
            raise ValueError(
                "noise must be a fake device or its name, a two-qubit error rate, or the path of "
                f"a saved calibration; got {noise!r}"
            )

    @property
    def description(self) -> str:
        how = ", packed" * bool(self.packing) + ", mitigated" * self.mitigate
        return (
            f"a noise model of {self._name} with no circuits, {self.shots:,} simulated shots{how}"
        )

    def methods(self) -> dict[str, Any]:
        return super().methods() | {"simulated": True}

    def prepare(self, qubits: int) -> None:
        self._calibration(qubits)

    def count(
        self,
        inputs: Tensor,
        weights: Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        size, shape = weights.shape[1], (len(inputs), len(weights))
        calibration = self._calibration(num_qubits(size))
        patterns, signs = (
            padded(to_sign_tensor(part.detach(), torch.float32), size).numpy(force=True)
            for part in (inputs, weights)
        )
        slots = self._slots(calibration, len(inputs) * len(weights)).reshape(shape)
        leaks = calibration.leaks
        chances = np.empty(shape)
        for start in range(0, len(inputs), step := max(1, _CHUNK_VALUES // signs.size)):
            rows = slice(start, start + step)
            ideal = distributions(patterns[rows, None] * signs)
            chances[rows] = np.einsum("bkm,bkm->bk", ideal, leaks[slots[rows]])
        counts = self._draw(chances.clip(0, 1), shots, wanted)
        if not self.mitigate:
            return counts
        return Counts(counts.hits, counts.shots, calibration.damping(slots))

    one = Readout.one

    def outcomes(self, signs: Tensor, *, shots: int | None = None) -> Tensor:
        calibration = self._calibration(num_qubits(signs.shape[1]))
        products, slots = signs.numpy(force=True), self._slots(calibration, len(signs))
        shares = np.empty_like(products)
        for start in range(0, len(signs), step := max(1, _CHUNK_VALUES // signs.shape[1])):
            rows = slice(start, start + step)
            chances = calibration.distort(distributions(products[rows]), slots[rows])
            drawn = self._draw_outcomes(chances, shots)
            shares[rows] = calibration.restore(drawn, slots[rows]) if self.mitigate else drawn
        return torch.from_numpy(shares).to(signs.device)

    def noise_gain(self, qubits: int) -> float | None:
        calibration = self._calibration(qubits)
        patches = np.unique(self._slots(calibration, len(calibration.scales)))
        return float(np.mean(calibration.gains[patches] ** 2)) if self.mitigate else None

    def response(self, qubits: int) -> Response | None:
        if qubits not in self._saved and (self._source is None or qubits > MAX_QUBITS):
            return None
        known = self._response(qubits)
        patches = self._slots(known.calibration, len(known.calibration.scales))
        return replace(known, device=self._name, side_by_side=len(set(patches)))

    def _keep(self, responses: Mapping[int, Response]) -> None:
        self._saved, self._name = responses, next(iter(responses.values())).device

    def _take(self, device: FakeDevice) -> None:
        self._source, self._name = (device.backend.name, device.scale), device.name

    def _calibration(self, qubits: int) -> Calibration:
        return self._response(qubits).calibration

    def _response(self, qubits: int) -> Response:
        if self._source is not None:
            return _simulated_response(self._source, qubits, self.packing)
        if qubits not in self._saved:
            raise ValueError(
                f"the calibration of {self._name} is for {' and '.join(map(str, self._saved))} "
                f"qubits, and these neurons have {qubits}"
            )
        return self._saved[qubits]

    def _slots(self, calibration: Calibration, pairs: int) -> NDArray[np.intp]:
        """Pairs are dealt to the patches in turn, as a sampler's are."""
        if self.packing is None:
            return np.full(pairs, calibration.scales.argmax())
        return np.resize(calibration.usable[: self.packing.max_patches], pairs)


@lru_cache(maxsize=64)
def typical_response(device: str, qubits: int) -> Response:
    """A packed fake device in a second or so: only one patch is simulated, and stands for all."""
    dispatcher = _dispatcher((device, 1.0), qubits, None)
    patches = Packing().place(Chip(dispatcher.account.provider.target(qubits)), qubits)
    # They come best first, and the weaker half adds most of the noise.
    typical = patches[len(patches) * 2 // 3]
    # A simulation's time goes with its circuits, and hardly with their shots.
    site = _calibrated(dispatcher.site(qubits, (typical,)), 4 * MIN_SHOTS, slice(2, None, 4))
    return site.response(len(patches))


@lru_cache(maxsize=64)
def _simulated_response(
    source: float | tuple[str, float], qubits: int, packing: Packing | None
) -> Response:
    site = _calibrated(_dispatcher(source, qubits, packing).site(qubits))
    return site.response(site.program.slots)


def _dispatcher(
    source: float | tuple[str, float], qubits: int, packing: Packing | None
) -> Dispatcher:
    if qubits > MAX_QUBITS:
        raise ValueError(
            f"{qubits} qubits are too many for noise=: the limit is {MAX_QUBITS} qubits "
            f"({2**MAX_QUBITS} features). Use fewer features, or wire the neurons to fewer qubits"
        )
    if isinstance(source, tuple):
        sampler = FakeDevice(recorded_backend(source[0]), source[1])
    else:
        # A device's error rate is the share of a depolarising channel that changes the state.
        model = NoiseModel()
        model.add_all_qubit_quantum_error(depolarizing_error(source * 4 / 3, 2), "cx")
        sampler = AerSampler(options={"backend_options": {"noise_model": model}})
    account = Account(provider_for(sampler), Budget(), Journal())
    return Dispatcher(account, Compact(), None, packing, True, None)


def _calibrated(site: Site, shots: int = MIN_SHOTS, known: slice = ALL) -> Site:
    jobs = site.jobs(site.calibration_work(shots, known), "calibration")
    counts = [site.account.run(job, seed).counts for seed, job in enumerate(jobs)]
    site.calibrate(np.concatenate(counts), known)
    return site


def _methods_file(path: str | PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / "methods.json" if path.is_dir() else path


def _read_responses(path: Path) -> dict[int, Response]:
    content = path.read_bytes()
    try:
        methods = json.loads(content)
        name = f"a run on {methods['device']}"
        saved = {
            entry["qubits"]: Response(name, Calibration.from_json(entry["calibration"]))
            for entry in methods["circuits"]
            if entry["calibration"] and entry["calibration"]["factors"]
        }
        if saved:
            return saved
    except (ValueError, TypeError, KeyError):
        pass
    raise ValueError(
        f"{path} holds no calibration of compact circuits: a run with mitigate or pack saves one"
    )
