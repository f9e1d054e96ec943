import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from qtorch_perceptron import DigitsDataModule, load


def test_two_ranks_agree_with_each_other_and_with_one_process(tmp_path, make_trainer):
    script = Path(__file__).with_name("distributed_script.py")
    loopback = {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    if sys.platform == "linux":
        loopback["GLOO_SOCKET_IFNAME"] = "lo"
    subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=os.environ | loopback, check=True, timeout=200
    )
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    data = DigitsDataModule(split="bundled")
    for name in ("counter", "hybrid"):
        torch.testing.assert_close(first[name]["state"], second[name]["state"], rtol=0, atol=0)
        (alone,) = make_trainer().test(load(tmp_path / f"{name}.ckpt"), data, verbose=False)
        assert first[name]["metrics"] == second[name]["metrics"] == pytest.approx(alone, abs=1e-6)
        assert alone["test/accuracy"] > 0.7
    for name, make in runpy.run_path(script.with_name("distributed_models.py"))["ONE_STEP"].items():
        alone = make()
        make_trainer(max_steps=2).fit(alone, DigitsDataModule(split="bundled", batch_size=64))
        for key, value in alone.named_parameters():
            for rank in (first, second):
                torch.testing.assert_close(rank[name][key], value, msg=f"{name}: {key}")
            assert value.count_nonzero()
    assert len(data.test_set) % 2
    assert "sequential" in first["refusal"]
