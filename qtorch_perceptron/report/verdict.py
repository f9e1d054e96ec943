"""Whether a model can run on a device, and what it would score there, in plain words."""

from dataclasses import dataclass

from qtorch_perceptron.circuits.synthesis import as_synthesis
from qtorch_perceptron.devices.ibm import IbmDevice
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.readout.noisy import MAX_QUBITS
from qtorch_perceptron.report.forecast import Forecast
from qtorch_perceptron.report.intervals import accuracy
from qtorch_perceptron.report.outlook import FREE_SECONDS, REFERENCE, Outlook, duration
from qtorch_perceptron.report.run import stored_test

# Losing more accuracy than this is no plain yes.
_TOLERATED = 0.05
_SMALLER = "configs/chip.yaml trains a model of the same data that is made for a device."


@dataclass(frozen=True)
class Verdict:
    """``tone`` is "yes", "partly" or "no", and ``facts`` are sentences under their titles."""

    tone: str
    answer: str
    facts: dict[str, str]


def verdict(module: QuantumPerceptronModule, ahead: Forecast) -> Verdict:
    outlook, test = ahead.outlook, stored_test(module)
    # Fewer shots are chosen by their price alone, and offered where they keep the accuracy.
    fewer = ahead.noisy.get(outlook.free_shots)
    planned = ahead.noisy.get(outlook.shots)
    keeps = fewer and planned and planned.value - fewer.value <= _TOLERATED
    shots = outlook.free_shots if keeps else outlook.shots
    tone, answer = _answer(ahead, shots, as_synthesis(module.readout.synthesis).name)
    measured = accuracy(test.labels, test.predictions)
    if is_hardware := module.readout.methods().get("simulated") is False:
        tone, answer = "yes", f"It has run on one, and scored {measured}."
        if measured.low <= test.confusion.sum(1).max() / len(test.labels):
            tone = "partly"
            answer += " That is not clearly better than always naming the commonest class."
    facts = {
        "Accuracy": _accuracy(ahead, shots),
        "Device time": _time(outlook, shots),
        "Circuits": _circuits(outlook),
        "This run": f"It scored {measured}. {origin(module)}",
    }
    is_packed = outlook.side_by_side(outlook.qubits) > 1
    if tone == "no" or outlook.seconds(shots if is_packed else outlook.shots) > FREE_SECONDS:
        facts["What may help"] = _advice(outlook)
    elif is_packed and not is_hardware and REFERENCE in outlook.device.lower():
        over = outlook.seconds(shots) > (IbmDevice.time_budget or 0)
        options = f"--model.shots {shots}" + f" --model.time_budget {FREE_SECONDS}" * over
        facts["How"] = f"Test the checkpoint with --config configs/ibm.yaml {options}"
    return Verdict(tone, answer, {title: fact for title, fact in facts.items() if fact})


def origin(module: QuantumPerceptronModule) -> str:
    """Whether the stored results come from hardware."""
    readout, methods = module.readout, module.readout.methods()
    device = methods.get("device")
    if methods.get("simulated") is False:
        return f"Its circuits ran on quantum hardware: {device}."
    if readout.budget is not None and not methods.get("simulated"):
        return f"Its circuits ran on {device}, which does not say if it is hardware or a simulator."
    how = "The readouts were computed, with no circuits"
    if methods.get("simulated"):
        how = f"The device was simulated ({device or 'by a noise model, with no circuits'})"
    return f"{how}: none of this ran on quantum hardware."


def _answer(ahead: Forecast, shots: int, synthesis: str) -> tuple[str, str]:
    outlook, expected = ahead.outlook, ahead.noisy.get(shots)
    time = f"{'about' if outlook.responses else 'at least'} {duration(outlook.seconds(shots))}"
    if outlook.is_too_wide:
        return "no", (
            f"No. Its circuits have {outlook.qubits} qubits, and past {MAX_QUBITS} a device's "
            "noise leaves little or no signal."
        )
    if outlook.responses and not outlook.has_signal:
        return "no", f"No. Under the noise of {outlook.device}, its circuits lose their signal."
    is_loss = expected and ahead.exact.value - expected.value > _TOLERATED
    if expected and is_loss and expected.value <= ahead.commonest < ahead.exact.value:
        return "no", (
            f"No. Under the noise of {outlook.device} it would score {expected}, "
            "no better than always naming the commonest class."
        )
    if not outlook.free_samples and shots == outlook.shots:
        return "no", f"No. The test needs {time}, and even one sample is past IBM's free plan."
    if outlook.seconds(shots) > FREE_SECONDS:
        score = f", for an accuracy of {expected}" if expected else ""
        return (
            "partly",
            f"Not on IBM's free 10 minutes. The test needs {time} of device time{score}.",
        )
    if expected is None:
        return "partly", f"Perhaps. The test needs {time}, but its noise was not simulated."
    outcome = f"an accuracy of {expected} under the noise of {outlook.device}, in {time}"
    changes = ["the compact circuit"] * (synthesis != "compact")
    changes += [f"{shots:,} shots"] * (shots < outlook.shots)
    yes = f"Yes, with {' and '.join(changes)}" if changes else "Yes"
    if is_loss:
        exact = f"Exact readouts give {ahead.exact.figure}."
        return "partly", f"{yes}, but at a loss. Expect {outcome}. {exact}"
    if expected.value <= ahead.commonest:
        return "partly", f"{yes}. Expect {outcome}. Always naming the commonest class does as well."
    return "yes", f"{yes}. Expect {outcome}."


def _accuracy(ahead: Forecast, shots: int) -> str:
    outlook = ahead.outlook
    if not ahead.ideal:
        return "There is no forecast: a sample takes too many circuits to simulate its shots here."
    noisy = f"{ahead.noisy[shots]} under the device's noise, " if ahead.noisy else ""
    some = f"{ahead.samples:,} of the" if ahead.samples < outlook.samples else "all"
    text = (
        f"Simulated at {shots:,} shots on {some} {outlook.samples:,} test samples: {noisy}"
        f"{ahead.ideal[shots]} with ideal shots, and {ahead.exact} with exact readouts."
    )
    if outlook.free_shots < shots and (fewer := ahead.noisy.get(outlook.free_shots)):
        text += f" The {outlook.free_shots:,} shots that are free give {fewer} under noise."
    if ahead.noisy:
        return f"{text} The noise model has no crosstalk or drift, so hardware may do worse."
    if not outlook.responses and not outlook.is_too_wide:
        return f"{text} A device's noise needs an extra: pip install qiskit-ibm-runtime."
    return text + " Its circuits are too many to simulate under noise here." * outlook.has_signal


def _time(outlook: Outlook, shots: int) -> str:
    about, most = ("About", "") if outlook.responses else ("At least", "at most ")
    text = (
        f"{about} {duration(outlook.seconds(shots))} for {outlook.samples:,} samples at {shots:,} "
        "shots, with the calibration and without the queue. IBM's free plan has 10 minutes a month"
    )
    if shots < outlook.shots:
        longer = duration(outlook.seconds(outlook.shots))
        return f"{text}, and the model's {outlook.shots:,} shots would take {longer}."
    if 0 < outlook.free_samples < outlook.samples:
        return f"{text}, which covers {most}{outlook.free_samples:,} of the samples."
    return f"{text}."


def _circuits(outlook: Outlook) -> str:
    qubits = outlook.qubits
    kinds = " and ".join(
        f"{count:,} circuit{'s' * (count > 1)} of {width} qubit{'s' * (width > 1)}"
        for width, count in sorted(outlook.circuits.items())
    )
    text = f"A sample takes {kinds}."
    if outlook.is_too_wide:
        return (
            f"{text} One of {qubits} qubits has at least {2**qubits - qubits - 1:,} two-qubit "
            "gates. They double with each qubit, and each one adds noise."
        )
    if not outlook.responses:
        return text
    together = outlook.side_by_side(qubits)
    how = f"{together} at a time" if together > 1 else "one at a time"
    patch = "the best patch of qubits" if outlook.is_own else "a typical patch of qubits"
    which = "circuits" if len(outlook.circuits) == 1 else "the widest"
    return (
        f"{text} The device runs {which} {how}, in the compact synthesis, "
        f"and {patch} keeps {max(outlook.signal, 0):.0%} of their signal."
    )


def _advice(outlook: Outlook) -> str:
    if outlook.has_signal and outlook.side_by_side(outlook.qubits) == 1:
        return "On a chip, pack=True runs many circuits side by side for the price of one."
    return f"Fewer qubits keep more signal, and fewer neurons or samples take less time. {_SMALLER}"
