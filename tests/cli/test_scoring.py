"""What `test` and `validate` score, given a checkpoint and data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from command_line import run
from PIL import Image
from sklearn.datasets import load_wine
from sklearn.metrics import confusion_matrix

from qtorch_perceptron import DigitsDataModule, QuantumPerceptronModule, load
from qtorch_perceptron.cli import main
from qtorch_perceptron.data import FileDataModule
from qtorch_perceptron.nn import PooledHead
from qtorch_perceptron.report import write_report

pytestmark = pytest.mark.usefixtures("no_report")
WINE = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
OLD, NEW = WINE[:118], WINE[118:]


@pytest.fixture
def fit(make_trainer):
    """Trains a model, and saves it with no config beside it."""

    def fit(data, module=None):
        module = module or QuantumPerceptronModule(head=PooledHead(2), seed=0)
        trainer = make_trainer(max_epochs=2)
        trainer.fit(module, data)
        trainer.save_checkpoint("moved.ckpt")
        return module

    OLD.to_csv("old.csv", index=False)
    return fit


@pytest.fixture
def scored(make_trainer):
    """The names of the samples that the saved model is scored on."""

    def scored(data, command="test"):
        data = FileDataModule(data) if isinstance(data, str) else data
        module = QuantumPerceptronModule()
        getattr(make_trainer(), command)(module, data, ckpt_path="moved.ckpt", verbose=False)
        samples = data.test_set if command == "test" else data.val_set
        (evaluation,) = module.evaluations.values()
        assert len(evaluation.labels) == len(samples)
        return samples.names

    return scored


def forget_the_data(path):
    """Leaves a checkpoint knowing as little as one of format 1."""
    checkpoint = torch.load(path)
    record = checkpoint["qtorch_perceptron"]
    del record["seen"], record["layout"]["split"], checkpoint["state_dict"]._metadata
    torch.save(checkpoint, path)


def confusion(model, frame):
    return confusion_matrix(frame["target"], model.predict(frame), labels=model.classes).tolist()


@pytest.mark.parametrize("command", ["test", "validate"])
def test_a_new_table_is_scored_whole_and_by_its_column_names(command):
    OLD.to_csv("old.csv", index=False)
    NEW.sort_index(axis=1).to_csv("new.csv", index=False)
    options = "--data.label=-1", "--data.test_samples=5", "--trainer.max_epochs=2"
    path = run("fit", "--data=old.csv", *options)[0] / "best.ckpt"
    metrics = run(command, f"--ckpt_path={path}", "--data=new.csv")[1]
    matrix = metrics.get("test/confusion_matrix") or metrics["val/confusion_matrix"]
    assert matrix == confusion(load(path), NEW)
    assert np.trace(matrix) > 50


def test_one_class_a_lone_test_split_and_other_spellings_are_scored(fit, make_trainer):
    model, one = fit(FileDataModule("old.csv")), NEW[NEW["target"] == 2]
    one.to_csv("one.csv", index=False)
    one.to_csv("bare.csv", index=False, header=False)
    one.rename(columns={"target": "Class"}).to_csv("renamed.csv")
    np.savez("one.npz", x_test=one.iloc[:, :-1], y_test=["2"] * len(one))
    for name in ("one.csv", "bare.csv", "renamed.csv", "one.npz"):
        make_trainer().test(model, FileDataModule(name), verbose=False)
        assert model.evaluations["test"].confusion.tolist() == confusion(model, one)
    one.assign(target=7).to_csv("unknown.csv")
    one.iloc[:, :-1].to_csv("unlabelled.csv")
    for name, cause in {"unknown.csv": "does not know: 7", "unlabelled.csv": "no label"}.items():
        with pytest.raises(ValueError, match=cause):
            make_trainer().test(model, FileDataModule(name))


@pytest.mark.parametrize("task", [{}, {"positive": 1}, {"positive": 2, "negative": 0}])
def test_a_moved_checkpoint_is_scored_on_its_own_held_out_rows(fit, scored, task):
    fit(data := FileDataModule("old.csv", seed=5, validation=0.3, **task))
    shutil.move("old.csv", "elsewhere.csv")
    OLD.set_axis(range(118))[::-1].sort_index(axis=1).to_excel("rearranged.xlsx")
    for name in ("elsewhere.csv", "rearranged.xlsx"):
        assert sorted(scored(name)) == sorted(data.test_set.names)
        assert sorted(scored(name, "validate")) == sorted(data.val_set.names)


@pytest.mark.parametrize("command", ["test", "validate", "predict", "fit"])
def test_a_checkpoint_with_no_config_asks_for_its_data(fit, command):
    fit(FileDataModule("old.csv"))
    with pytest.raises(SystemExit, match=f"{command} needs --data"):
        main([command, "--ckpt_path=moved.ckpt", "--data.batch_size=9"])


def test_training_rows_are_left_out_of_any_split(fit, scored):
    fit(data := FileDataModule("old.csv"))
    inputs, labels = WINE.iloc[:, :-1], WINE["target"]
    np.savez("all.npz", x_train=inputs[:9], y_train=labels[:9], x_test=inputs, y_test=labels)
    rows = [*data.test_set.names, *range(118, 178)]
    assert scored("all.npz") == [f"test/{row}" for row in rows]
    assert len(scored(FileDataModule("all.npz", independent=True))) == 178
    OLD.iloc[list(map(int, data.train_set.names))].to_csv("trained.csv")
    with pytest.raises(ValueError, match=f"fitted on {len(data.train_set)} of its"):
        scored("trained.csv")


def test_a_second_fit_adds_to_what_is_never_scored(fit, scored):
    fit(first := FileDataModule("old.csv"))
    fit(second := FileDataModule("old.csv", seed=1), load("moved.ckpt"))
    never_fitted = set(first.test_set.names) & set(second.test_set.names)
    assert set(scored(second)) == set(scored("old.csv")) == never_fitted
    OLD.sort_index(axis=1).to_csv("sorted.csv")
    with pytest.raises(ValueError, match="trained on the columns"):
        fit(FileDataModule("sorted.csv"), load("moved.ckpt"))


def test_the_papers_protocols_keep_their_test_sets(fit, scored):
    fit(data := DigitsDataModule("bundled", seed=5, positive=3, negative=0))
    for split in ("bundled", "resubstitution"):
        assert scored(DigitsDataModule(split)) == data.test_set.names
    fit(data := DigitsDataModule("resubstitution", positive=3, negative=0))
    assert scored(DigitsDataModule("resubstitution")) == data.train_set.names


def test_a_format_1_checkpoint_is_scored_on_a_drawn_split_unless_all_is_new(fit, scored):
    fit(data := FileDataModule("old.csv"))
    forget_the_data("moved.ckpt")
    assert scored("old.csv") == data.test_set.names
    NEW.to_csv("new.csv")
    with pytest.raises(SystemExit, match=r"does not record.*--data\.independent"):
        main(["test", "--ckpt_path=moved.ckpt", "--data=new.csv"])
    metrics = run("test", "--ckpt_path=moved.ckpt", "--data=new.csv", "--data.independent=true")[1]
    assert np.sum(metrics["test/confusion_matrix"]) == 60


def test_a_format_1_run_resumes_with_its_own_split_of_repeated_rows():
    pd.concat([OLD] * 2).to_csv("twice.csv", index=False)
    options = "--data=twice.csv", "--data.independent=true", "--trainer.max_epochs=1"
    folder, _ = run("fit", *options)
    config, path = folder / "config.yaml", folder / "last.ckpt"
    config.write_text(config.read_text().replace("independent: true", ""))
    forget_the_data(path)
    resumed, _ = run("fit", f"--ckpt_path={path}", "--trainer.max_epochs=2")
    assert load(resumed / "best.ckpt").history[-1]["epoch"] == 1


def test_a_data_module_that_scored_another_model_still_trains_on_its_training_split(fit, scored):
    fit(FileDataModule("old.csv"))
    NEW.to_csv("new.csv")
    assert len(scored(data := FileDataModule("new.csv"))) == 60
    assert len(data.train_dataloader().dataset) == 43


def test_a_report_on_other_data_has_no_training_size_or_baseline(fit, make_trainer):
    model = fit(FileDataModule("old.csv"))
    NEW.to_csv("new.csv")
    make_trainer().test(model, data := FileDataModule("new.csv"), verbose=False)
    write_report("report.html", model, data)
    page = Path("report.html").read_text(encoding="utf-8")
    assert "60 samples to score" in page
    assert not [text for text in ("Logistic", "Majority", " training,") if text in page]


@pytest.mark.parametrize(("counter", "repeats"), [(True, 1), (False, 3)])
def test_noise_scores_as_chance_despite_a_row_counter_or_repeated_rows(counter, repeats):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(450 // repeats, 5)))
    noise = noise.add_prefix("f").assign(label=np.arange(len(noise)) * 3 // len(noise))
    pd.concat([noise] * repeats).to_csv("noise.csv", index=counter, index_label="sample_id")
    assert run("fit", "--data=noise.csv", "--trainer.max_epochs=15")[1]["test/accuracy"] < 0.55


def test_another_scale_is_refused_on_every_route(fit, make_trainer, all_digits):
    images, labels = all_digits[0].reshape(-1, 8, 8), all_digits[1]
    np.savez("unit.npz", X=images[:200] / 16, y=labels[:200])
    model = fit(FileDataModule("unit.npz"))
    for n in range(200, 210):
        Path(f"png/{labels[n]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((images[n] * 15).astype(np.uint8)).save(f"png/{labels[n]}/{n}.png")
    message = r"from 0 to 240.*from 0 to 1\..*check_range"
    for args in (["test"], ["validate"], ["predict"], ["test", "--dry_run"]):
        with pytest.raises(SystemExit, match=message):
            main([*args, "--ckpt_path=moved.ckpt", "--data=png"])
    for call in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match=message):
            call(images[:9] * 15)
    with pytest.raises(ValueError, match=message):
        make_trainer().predict(model, FileDataModule("png"))
    assert len(load("moved.ckpt", check_range=False).predict("png")) == 10
    folder, _ = run("test", "--ckpt_path=moved.ckpt", "--data=png", "--model.check_range=false")
    assert np.sum(json.loads((folder / "metrics.json").read_text())["test/confusion_matrix"]) == 10


def test_a_model_of_image_files_takes_paths_and_a_folder_of_one_class(fit, scored, all_digits):
    images, labels = all_digits[0][:60].reshape(-1, 8, 8).astype(np.uint8), all_digits[1][:60] % 2
    paths = [Path(f"{'old' if n < 50 else 'new'}/{k}/a{n}/{n}.png") for n, k in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True)
        Image.fromarray(image.repeat(5, 0).repeat(5, 1)).save(path)
    model = fit(data := FileDataModule("old", size=8))
    expected = model.predict_proba(images[50:])
    assert np.array_equal(model.predict_proba(paths[50:]), expected)
    assert np.array_equal(model.predict_proba("new/1"), expected[labels[50:] == 1])
    assert scored("old") == data.test_set.names
    shutil.rmtree("new/0")
    assert len(scored("new")) == labels[50:].sum()
