"""A test for each private part of a dependency that we use. Its name says which one changed."""

import ast
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

import qtorch_perceptron
from qtorch_perceptron import QuantumPerceptronModule, ops
from qtorch_perceptron.training.trainer import private


def loader():
    return DataLoader(TensorDataset(torch.eye(4), torch.arange(4) % 2), 2)


def test_torch_int_mm():
    left, right = (torch.randint(-1, 2, (rows, 9), dtype=torch.int8) for rows in (3, 40))
    assert torch.equal(torch._int_mm(left, right.T), left.int() @ right.int().T)


def test_torch_cpu_is_vnni_supported():
    assert isinstance(ops._has_fast_int8(), bool)


def test_torch_is_legacy_batchedtensor():
    seen, x = [], torch.ones(1, requires_grad=True)
    (y := 2 * x).register_hook(
        lambda g: seen.append(torch._C._functorch.is_legacy_batchedtensor(g))
    )
    torch.autograd.grad(y, x, torch.ones(1), retain_graph=True)
    torch.autograd.grad(y, x, torch.ones(3, 1), is_grads_batched=True)
    assert seen == [False, True]


def test_torch_assert_async():
    with pytest.raises(RuntimeError, match="why"):
        torch._assert_async(torch.tensor(False), "why")


def test_torch_are_functorch_transforms_active():
    assert not ops.is_traced()
    assert torch.func.vmap(lambda x: x + ops.is_traced())(torch.zeros(1)) == 1


@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook"])
def test_module_forward_hooks(kind):
    layer = torch.nn.Identity()
    assert not ops.has_forward_hooks(layer)
    getattr(layer, f"register_{kind}")(lambda *_: None)
    assert ops.has_forward_hooks(layer)


def test_lightning_loops_data_source(make_trainer):
    trainer, loaders = make_trainer(max_steps=1), (loader(), loader())
    trainer.fit(QuantumPerceptronModule(), *loaders)
    assert private.given_loaders(trainer) == loaders


def test_lightning_val_loop_run(make_trainer):
    class Validations(Callback):
        steps = ()

        def on_validation_end(self, trainer, module):
            self.steps += (trainer.global_step,)

    trainer = make_trainer(
        max_steps=1, callbacks=[seen := Validations()], enable_checkpointing=False
    )
    trainer.fit(QuantumPerceptronModule(), loader(), loader())
    assert seen.steps == (0, 1)


def test_lightning_val_loop_restarting(make_trainer):
    trainer = make_trainer()
    loop = trainer.fit_loop.epoch_loop.val_loop
    loop.load_state_dict(loop.state_dict())
    assert loop.restarting
    private.validate_whole(trainer)
    assert not loop.restarting


def test_lightning_fit_loop_state_in_a_checkpoint(make_trainer, tmp_path):
    trainer, bookmark = make_trainer(max_steps=1), private.Bookmark()
    trainer.fit(QuantumPerceptronModule(), loader())
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    bookmark.set(trainer)
    bookmark.return_to(rewound := {"global_step": 1, "loops": {}})
    assert rewound["loops"]["fit_loop"] == torch.load(tmp_path / "model.ckpt")["loops"]["fit_loop"]


def test_lightning_model_checkpoint_triggers(make_trainer):
    by_steps = ModelCheckpoint(every_n_train_steps=3, save_on_train_epoch_end=False)
    by_time = ModelCheckpoint(train_time_interval=timedelta(1))
    assert private.save_triggers(by_steps, make_trainer()) == (3, None, False)
    assert private.save_triggers(by_time, make_trainer()) == (0, timedelta(1), True)


def test_no_other_file_reaches_into_torch_or_lightning():
    root, found = Path(qtorch_perceptron.__file__).parent, set()
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute | ast.ImportFrom):
                code = ast.unparse(node).replace("self.", "").replace("__", "")
                theirs = code.startswith(("torch.", "trainer.", "from torch", "from lightning"))
                if theirs and ("._" in code or " _" in code or "_loop" in code):
                    found.add(path.relative_to(root).as_posix())
    assert found == {"ops.py", "training/trainer/private.py"}
