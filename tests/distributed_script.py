"""Run by test_distributed.py: two CPU processes train, and each saves what it ends with."""

import torch
from distributed_models import ONE_STEP
from lightning.pytorch import Trainer

from qtorch_perceptron import DigitsDataModule, QuantumPerceptronModule
from qtorch_perceptron.nn import Binarizer, PooledHead, SmallCNN, ThresholdHead
from qtorch_perceptron.optim import PaperRule


def two_processes(**options):
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, **quiet, **options)


results = {}
quantum_cnn = SmallCNN(2, stages=((8, 8),), quantum=True)
for name, options in {
    "counter": {"head": ThresholdHead(), "shots": 1000},
    "hybrid": {"binarizer": Binarizer(levels=2), "frontend": quantum_cnn, "head": PooledHead(1)},
}.items():
    module, trainer = QuantumPerceptronModule(**options), two_processes()
    data = DigitsDataModule(split="bundled", batch_size=32, validation=0.1)
    trainer.fit(module, data)
    trainer.save_checkpoint(f"{name}.ckpt")
    results[name] = {
        "state": module.state_dict(),
        "metrics": trainer.test(module.set_readout(), data, verbose=False)[0],
    }
for name, make in ONE_STEP.items():
    module, trainer = make(), two_processes(max_steps=2)
    trainer.fit(module, DigitsDataModule(split="bundled", batch_size=32))
    results[name] = module.state_dict()
try:
    module = QuantumPerceptronModule(head=ThresholdHead(threshold=0.3), rule=PaperRule)
    two_processes().fit(module, DigitsDataModule(split="bundled"))
except ValueError as error:
    results["refusal"] = str(error)
torch.save(results, f"rank{trainer.global_rank}.pt")
trainer.strategy.barrier()
