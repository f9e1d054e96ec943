"""A hybrid's classical twin: the same network and training, with classical layers."""

import copy

import torch
from lightning.pytorch import LightningModule
from shared import quality
from torch import nn

from qtorch_perceptron import QuantumConv2d
from qtorch_perceptron.training.plan import anneal


class Twin(LightningModule):
    def __init__(self, hybrid, data):
        super().__init__()
        self.augment, self.settings = hybrid.augment or nn.Identity(), hybrid.settings
        self.binarizer, frontend = copy.deepcopy((hybrid.model.binarizer, hybrid.model.frontend))
        if self.binarizer is not None:
            self.binarizer.fit(data.train_set.inputs)
        for name, part in list(frontend.named_modules()):
            if isinstance(part, QuantumConv2d):
                sizes = part.in_channels, part.out_channels, part.kernel_size
                frontend.set_submodule(name, nn.Conv2d(*sizes, padding=part.padding))
        self.network = nn.Sequential(frontend, nn.Linear(frontend.features, len(data.classes)))

    def forward(self, images):
        return self.network(self.binarizer(images) if self.binarizer else images.float())

    def training_step(self, batch, batch_index):
        anneal(self.trainer.optimizers[0], self.global_step / self.total_steps)
        return nn.functional.cross_entropy(self(self.augment(batch[0])), batch[1])

    def configure_optimizers(self):
        self.total_steps = self.trainer.estimated_stepping_batches
        lr, weight_decay = self.settings.frontend_lr, self.settings.weight_decay
        return torch.optim.AdamW(self.parameters(), lr=lr, weight_decay=weight_decay)

    @torch.no_grad()
    def quality(self, data, by_area=False):
        scores = torch.cat([self.eval()(part) for part in data.test_set.inputs.split(1000)])
        return quality(data.test_set.labels, scores.softmax(1).numpy(), by_area)
