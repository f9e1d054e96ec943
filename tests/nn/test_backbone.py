import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torchvision import models

from qtorch_perceptron import DigitsDataModule, QuantumPerceptronModule, load
from qtorch_perceptron.nn import Augment, Backbone, PooledHead

SMALL, HUB = "shufflenet_v2_x0_5", "timm/resnet18.a1_in1k"


def assert_holds(backbone, state):
    assert all(torch.equal(value, state[k]) for k, value in backbone.network.state_dict().items())


@pytest.mark.parametrize(
    ("file", "save"),
    [
        ("plain.pth", torch.save),
        ("plain.safetensors", save_file),
        ("run.pt", lambda s, p: torch.save({"state_dict": {f"module.{k}": s[k] for k in s}}, p)),
    ],
)
def test_weights_come_from_a_file_with_any_number_of_classes(tmp_path, file, save):
    for name, network in (
        (SMALL, models.get_model(SMALL, num_classes=3)),
        ("timm/test_resnet", timm.create_model("test_resnet", num_classes=3)),
    ):
        save(network.state_dict(), tmp_path / file)
        assert_holds(Backbone(name, weights=str(tmp_path / file)), network.state_dict())
    with pytest.raises(ValueError, match=f"does not hold the weights of {SMALL}"):
        Backbone(SMALL, weights=tmp_path / file)
    (tmp_path / file).write_text("a web page")
    with pytest.raises(ValueError, match="holds no state_dict"):
        Backbone(SMALL, weights=tmp_path / file)


def test_unknown_weights_and_names_are_named():
    with pytest.raises(ValueError, match=r"'missing\.pth' is no file.*IMAGENET1K_V1"):
        Backbone(SMALL, weights="missing.pth")
    with pytest.raises(ValueError, match="list_models"):
        Backbone("timm/resnet19")


def test_a_model_from_the_hub_trains_and_its_checkpoint_needs_no_network(
    make_trainer, tmp_path, monkeypatch, all_digits
):
    try:
        published = load_file(hf_hub_download(HUB, "model.safetensors", etag_timeout=3))
    except (OSError, RuntimeError):
        pytest.skip("needs the Hugging Face hub")
    module = QuantumPerceptronModule(frontend=Backbone(HUB, frozen=True), head=PooledHead(1))
    trainer = make_trainer(max_epochs=1)
    trainer.fit(module, DigitsDataModule("bundled", positive=3, negative=0))
    assert_holds(module.model.frontend, published)
    trainer.save_checkpoint(tmp_path / "hub.ckpt")
    monkeypatch.setattr("timm.models._builder.load_pretrained", None)
    images = all_digits[0][:5]
    assert (load(tmp_path / "hub.ckpt").predict_proba(images) == module.predict_proba(images)).all()


@pytest.mark.parametrize("augment", [None, Augment()])
def test_frozen_features_are_computed_once_unless_the_inputs_are_augmented(make_trainer, augment):
    backbone, counts = Backbone("timm/test_resnet", frozen=True, size=16), []
    backbone.network.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[0])))
    module = QuantumPerceptronModule(frontend=backbone, head=PooledHead(1), augment=augment)
    data = DigitsDataModule("bundled", positive=3, negative=0, validation=0.2)
    make_trainer(max_epochs=3).fit(module, data)
    samples = len(data.train_set) + len(data.val_set)
    # Two more show the features' width.
    assert sum(counts) > 3 * samples if augment else sum(counts) == samples + 2
    images = data.train_set.inputs[:8].float()
    fresh = backbone.eval()(images)
    backbone.remember(images)
    backbone(images[::2])
    torch.testing.assert_close(backbone(images), fresh)
