"""Pretrained networks. Tiny random ones in a folder stand in for the hub's."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fastgabor import evaluate
from fastgabor.experiments import pretrained as networks
from fastgabor.experiments.pretrained import PretrainedNetwork
from tests.experiments.sets import striped_set

IMAGES, LABELS = striped_set({"a": 6, "b": 6})
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
PATCHES = {"image_size": 32, "patch_size": 8, **SMALL}


@pytest.fixture
def hf():
    for library in ("torch", "torchvision", "timm"):
        pytest.importorskip(library)
    sys.modules["torch"].manual_seed(0)
    return pytest.importorskip("transformers")


def stored(hf, model, folder):
    model.save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def rows_of(name):
    rows = np.empty((len(IMAGES), (network := PretrainedNetwork(name)).count), np.float32)
    assert not network.fill_rows([image[..., None] for image in IMAGES], rows)
    return rows


def test_a_missing_library_is_named_before_any_image_is_read(monkeypatch):
    monkeypatch.setattr(networks, "_LIBRARIES", ("numpy", "no_such_library"))
    with pytest.raises(ImportError, match=r"pip install no_such_library .*\[networks\]"):
        evaluate(["missing.png"] * 4, list("aabb"), methods=["owner/network"])


def test_the_other_methods_import_no_pytorch():
    program = "import sys, fastgabor; fastgabor.evaluate; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_classifier_gives_its_class_token_and_not_a_random_pooler(hf, tmp_path):
    model = hf.ViTForImageClassification(hf.ViTConfig(**PATCHES)).eval()
    name = stored(hf, model, tmp_path)
    pictures = [Image.fromarray(image).convert("RGB") for image in IMAGES]
    batch = hf.AutoImageProcessor.from_pretrained(name)(images=pictures, return_tensors="pt")
    tokens = model.vit(**batch).last_hidden_state.detach().numpy()
    assert rows_of(name) == pytest.approx(np.hstack([tokens[:, 0], tokens.mean(1)]), abs=1e-4)


@pytest.mark.parametrize("family", ["convolutional", "text too", "masked"])
def test_each_family_is_repeatable_and_learns(hf, tmp_path, family):
    model = {
        "convolutional": lambda: hf.ResNetModel(hf.ResNetConfig(hidden_sizes=[16], depths=[1])),
        "text too": lambda: hf.CLIPModel(hf.CLIPConfig(text_config=SMALL, vision_config=PATCHES)),
        "masked": lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**PATCHES)),
    }[family]()
    name, threads = stored(hf, model, tmp_path), sys.modules["torch"].get_num_threads()
    assert rows_of(name) == pytest.approx(rows_of(name), abs=1e-4)
    assert evaluate(IMAGES, LABELS, methods=[name], splits=3).accuracy(name).mean() > 0.8
    assert sys.modules["torch"].get_num_threads() == threads


def test_missing_weights_are_refused(hf, tmp_path):
    name = stored(hf, hf.ViTModel(hf.ViTConfig(**PATCHES)), tmp_path)
    hf.ViTConfig(**PATCHES | {"num_hidden_layers": 2}).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="no weights for"):
        rows_of(name)


def test_a_repositorys_own_code_is_not_run(hf, tmp_path):
    name = stored(hf, hf.ViTModel(hf.ViTConfig(**PATCHES)), tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="cannot serve as an image network"):
        rows_of(name)
    assert not (tmp_path / "ran").exists()
