"""The forecast, its verdict, and the figures of a run on a device."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from stand_ins import install_ibm

from qtorch_perceptron import samplers
from qtorch_perceptron.nn import Binarizer, PooledHead, ThresholdHead
from qtorch_perceptron.readout import NoisyReadout
from qtorch_perceptron.readout.noisy import typical_response
from qtorch_perceptron.report import forecast as forecasting
from qtorch_perceptron.report import plot_chip, plot_measured, plot_shots
from qtorch_perceptron.report.forecast import forecast
from qtorch_perceptron.report.intervals import Estimate
from qtorch_perceptron.report.outlook import Outlook, duration
from qtorch_perceptron.report.verdict import verdict


def judge(module, data):
    return verdict(module, forecast(module, data))


@pytest.fixture
def tested_on(train, blobs, make_trainer):
    """A model of two 3-qubit neurons, tested with these readout options."""

    def run(**options):
        parts = {"binarizer": Binarizer(levels=1), "head": PooledHead(1)}
        module, data = train(blobs([0, 1], (8,), noise=20), **parts)
        make_trainer().test(module.set_readout(seed=0, **options), data, verbose=False)
        return module, data

    return run


def test_the_curves_are_what_tests_with_those_shots_score(train, runs, make_trainer):
    module, data = train(runs("paper")[1], binarizer=Binarizer(threshold=8), head=ThresholdHead())
    ahead = forecast(module, data)
    ideal, noisy = plot_shots(module, data).axes[0].lines[:2]
    for line, options in ((ideal, {}), (noisy, {"noise": ahead.outlook.responses, "pack": True})):
        for shots, drawn in line.get_xydata()[[0, -1]]:
            module.set_readout(shots=int(shots), seed=int(shots), **options)
            score = make_trainer().test(module, data, verbose=False)[0]["test/accuracy"]
            assert drawn == pytest.approx(score)
    assert noisy.get_ydata()[0] < noisy.get_ydata()[-1]


def test_the_device_time_is_what_ibms_sampler_would_be_quoted(train, runs, monkeypatch):
    module, data = train(runs("votes")[1], epochs=1, head=PooledHead(8, qubits=4))
    outlook = Outlook.of(module)
    install_ibm(monkeypatch)
    module.set_readout(sampler=samplers.ibm("ibm_fez"), pack=True, shots=1024)
    quoted = module.estimate(data.test_set.inputs).device_seconds
    assert outlook.seconds(1024) == pytest.approx(quoted, rel=0.02)


def test_the_typical_patch_matches_its_full_calibration_and_does_not_flatter_the_chip():
    whole, typical = NoisyReadout("guadalupe", pack=True), typical_response("guadalupe", 3)
    full = whole.response(3)
    assert typical.side_by_side == full.side_by_side > 1
    factors = full.calibration.factors[full.placement.index(typical.placement[0])]
    np.testing.assert_allclose(typical.calibration.factors[0], factors, atol=0.02)
    assert NoisyReadout({3: typical}, pack=True).noise_gain(3) >= whole.noise_gain(3)


def test_what_is_cut_to_the_free_plan_fits_it(runs):
    outlook = replace(Outlook.of(runs("votes")[0]), samples=10**6)
    assert 500 < outlook.seconds(outlook.free_shots) < 600 < outlook.seconds(outlook.shots)
    assert 550 < outlook.seconds(outlook.shots, outlook.free_samples) < 600


@pytest.mark.parametrize(
    ("change", "tone", "start"),
    [
        ({}, "yes", "Yes. Expect an accuracy of"),
        ({"samples": 10**8}, "partly", "Not on IBM's free 10 minutes"),
        ({"circuits": {4: 400_000}}, "no", "No. The test needs about"),
    ],
)
def test_the_answer_follows_the_device_time(runs, change, tone, start):
    module, data = runs("votes")
    outlook = replace(Outlook.of(module), **change)
    ahead = forecast(module, data)
    # Noise is left out of it by giving every count of shots the exact accuracy.
    answer = verdict(module, replace(ahead, outlook=outlook, noisy={256: ahead.exact}))
    assert (answer.tone, answer.answer[: len(start)]) == (tone, start)
    assert ("How" in answer.facts) == (tone == "yes")


@pytest.mark.parametrize(
    ("noisy", "tone", "words"),
    [(0.89, "yes", "Yes. Expect"), (0.7, "partly", "at a loss"), (0.1, "no", "commonest class")],
)
def test_the_answer_follows_what_noise_costs(runs, noisy, tone, words):
    module, data = runs("votes")
    exact, noisy = Estimate.of(0.9, 500), {256: Estimate.of(noisy, 500)}
    answer = verdict(module, replace(forecast(module, data), exact=exact, noisy=noisy))
    assert answer.tone == tone
    assert words in answer.answer


def test_too_many_qubits_are_a_no(runs):
    answer = judge(*runs("wide"))
    assert (answer.tone, answer.answer[:31]) == ("no", "No. Its circuits have 12 qubits")


def test_a_lost_signal_is_a_no(tested_on):
    answer = judge(*tested_on(noise=0.75))
    assert answer.tone == "no"
    assert "lose their signal" in answer.answer


def test_the_paper_circuit_is_not_promised_the_compact_ones_accuracy(runs):
    assert judge(*runs("paper")).answer.startswith("Yes, with the compact circuit")


def test_without_ibms_runtime_the_noise_is_left_open(runs, monkeypatch):
    monkeypatch.setitem(sys.modules, "qiskit_ibm_runtime", None)
    answer = judge(*runs("votes"))
    assert answer.answer.startswith("Perhaps. The test needs at least")
    assert "pip install qiskit-ibm-runtime" in answer.facts["Accuracy"]


def test_the_simulation_is_bounded_by_its_work(runs, monkeypatch):
    module, data = runs("votes")
    monkeypatch.setattr(forecasting, "MAX_WORK", 48_000)
    # Three circuits of 16 amplitudes: 48 inputs, 48 draws of eight, and 48 under noise.
    assert "on 100 of the " in judge(module, data).facts["Accuracy"]
    monkeypatch.setattr(forecasting, "MAX_WORK", 1000)
    assert "too many circuits" in judge(module, data).facts["Accuracy"]


def test_a_run_on_hardware_says_so_and_sends_nothing_more(tested_on, monkeypatch):
    api = install_ibm(monkeypatch)
    module, data = tested_on(sampler=samplers.ibm("ibm_manila"), mitigate=True)
    jobs = len(api.cloud.sent)
    answer = judge(module, data)
    assert answer.answer.startswith("It has run on one")
    assert "ran on quantum hardware: ibmq_manila" in answer.facts["This run"]
    assert plot_chip(module).axes
    assert len(api.cloud.sent) == jobs > 0


def test_noiseless_aer_is_not_taken_for_a_device(tested_on):
    module, _ = tested_on(sampler=samplers.aer(), mitigate=True, shots=16)
    assert Outlook.of(module).device == "IBM's Fez"
    assert not plot_chip(module).axes


def test_a_packed_run_shows_its_patches_and_its_readouts(tested_on):
    module, _ = tested_on(sampler=samplers.fake_device("guadalupe"), pack=True, max_patches=3)
    (circuits,) = module.readout.methods()["circuits"]
    assert Outlook.of(module).side_by_side(3) == 3
    chip = plot_chip(module).axes[0]
    places = chip.lines[0].get_xydata()
    scales = circuits["calibration"]["scales"]
    for label, patch, scale in zip(chip.texts, circuits["patches"], scales, strict=True):
        assert label.get_text() == f"{scale:.0%}"
        assert label.get_position() == tuple(places[patch[0]])
    lengths = [np.linalg.norm(b - a) for a, b in chip.collections[0].get_segments()]
    assert 0.7 < min(lengths) < max(lengths) < 1.5

    dots = plot_measured(module).axes[0].collections[0].get_offsets()
    parts = module.exact_evaluations["test"], module.evaluations["test"]
    pairs = zip(*(part.readouts.ravel() for part in parts), strict=True)
    np.testing.assert_allclose(sorted(dots.tolist()), sorted(pairs))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(21.4, "21 seconds"), (138, "2.3 minutes"), (65_000, "18 hours"), (4e10, "1,300 years")],
)
def test_times_have_two_digits(seconds, text):
    assert duration(seconds) == text
