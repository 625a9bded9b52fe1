"""Every entry point takes every form of input, with the same names and errors."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence
from sklearn.datasets import load_digits

import fastgabor
from fastgabor import ArtmapRecognizer, ExpertRecognizer, GaborFeatures, ImageError, extract, stream
from tests.pictures import grey_photograph, noise

SMALL = {"size": 12, "grid": 3}
IMAGES, LABELS = noise(6, 10, 14), [0, 1] * 3


class Dataset:
    def __init__(self, examples):
        self.examples = examples

    def __len__(self):
        return len(self.examples)

    def __getitem__(self, index):
        assert index < len(self)  # No IndexError, so only its length says where it ends.
        return self.examples[index]


class OneBuffer(Dataset):
    buffer = np.empty_like(IMAGES[0])

    def __getitem__(self, index):
        self.buffer[:] = self.examples[index]
        return self.buffer


def files():
    Path("photos").mkdir(exist_ok=True)
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"photos/{index}.png")
    return [f"photos/{index}.png" for index in range(len(IMAGES))]


def listed():
    Path("all.txt").write_text("\n".join(files()))
    return "all.txt"


def packed(kind):
    return files() and Path(shutil.make_archive("all", kind, "photos")).name


def stacked():
    np.save("all.npy", IMAGES)
    return "all.npy"


def tensor():
    return pytest.importorskip("torch").tensor(IMAGES)


FORMS = {
    "folder": lambda: files() and Path("photos"),
    "pattern": lambda: files() and "photos/*.png",
    "list file": listed,
    "zip": lambda: packed("zip"),
    "tar": lambda: packed("gztar"),
    "npy": stacked,
    "members by name": lambda: packed("zip") and [f"all.zip/{index}.png" for index in range(6)],
    "layers by name": lambda: stacked() and [f"all.npy[{index}]" for index in range(6)],
    "array of paths": lambda: np.array(files()),
    "generator of paths": lambda: map(Path, files()),
    "several kinds of path": lambda: [*files()[:3], f"{packed('zip')}/3.png", "photos/[45].png"],
    "bytes": lambda: [Path(path).read_bytes() for path in files()],
    "bytearrays": lambda: [bytearray(Path(path).read_bytes()) for path in files()],
    "dataset": lambda: Dataset(IMAGES),
    "dataset with one buffer": lambda: OneBuffer(IMAGES),
    "dataset of pairs": lambda: Dataset([(Image.fromarray(image), 1) for image in IMAGES]),
    "dataset of records": lambda: Dataset([{"image": image, "label": 1} for image in IMAGES]),
    "dataset of paths": lambda: Dataset(files()),
    "tensor": tensor,
    "tensors": lambda: list(tensor()),
    "tensor with a gradient": lambda: tensor().float().requires_grad_(),
    "bfloat16": lambda: tensor().bfloat16(),
}
WAYS = {
    "extract": lambda images: extract(images, **SMALL),
    "stream": lambda images: np.vstack([rows for _, rows in stream(images, batch_size=4, **SMALL)]),
    "job": lambda images: np.load(fastgabor.extract_to(images, "out.npy", **SMALL).path),
    "transformer": lambda images: GaborFeatures(**SMALL).fit_transform(images, LABELS),
    "describe": lambda images: ArtmapRecognizer(**SMALL).describe(images),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_through_every_entry_point(form, way):
    found = WAYS[way](FORMS[form]())
    np.testing.assert_allclose(found, extract(IMAGES, **SMALL), rtol=0, atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_recognisers_learn_and_answer_every_form(form):
    model = ExpertRecognizer(size=8, pixel_size=8).fit(FORMS[form](), LABELS)
    assert model.predict(FORMS[form]()).tolist() == LABELS


@pytest.mark.parametrize("way", WAYS)
def test_one_bad_file_has_one_message(way):
    files()
    Path("photos/3.png").write_bytes(b"")
    shutil.make_archive("all", "zip", "photos")
    with pytest.raises(ImageError, match=r"^all\.zip/3\.png: the file is empty"):
        WAYS[way]("all.zip")


def test_the_bytes_of_one_file_are_one_image():
    data = Path(files()[0]).read_bytes()
    for one in data, bytearray(data), memoryview(data), io.BytesIO(data):
        assert_array_equal(extract(one, **SMALL), extract(IMAGES[0], **SMALL))


def test_labels_may_be_tensors():
    torch = pytest.importorskip("torch")
    for labels in torch.tensor(LABELS), list(torch.tensor(LABELS)):
        model = ExpertRecognizer(size=8, pixel_size=8).fit(IMAGES, labels)
        assert model.predict(IMAGES).tolist() == LABELS


def test_a_tensor_on_another_device_is_refused():
    with pytest.raises(ImageError, match=r"device meta; pass its \.cpu\(\)"):
        extract(tensor().to("meta"))


def test_pytorch_is_not_imported():
    code = "import sys, fastgabor.io.resolve as r; r.resolve([b'']); print('torch' in sys.modules)"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root).strip() == b"False"


def test_pages_that_are_one_object():
    first, *others = map(Image.fromarray, IMAGES)
    first.save("scan.tif", save_all=True, append_images=others)
    with Image.open("scan.tif") as scan:
        assert_array_equal(extract(ImageSequence.Iterator(scan), **SMALL), extract(IMAGES, **SMALL))
        with pytest.raises(ImageError, match="one PIL image of several pages more than once"):
            extract(list(ImageSequence.Iterator(scan)))
    assert len(extract([first] * 3, **SMALL)) == 3


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("fitted_on", [lambda: IMAGES, files])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_flattened_images_never_get_one_answer(fitted_on, count, form):
    flat = form(IMAGES[:count].reshape(count, -1))
    model = ExpertRecognizer(size=8, pixel_size=8).fit(fitted_on(), LABELS)
    uses = GaborFeatures().transform, GaborFeatures().fit(fitted_on()).transform
    for use in *uses, GaborFeatures().fit_transform, model.predict, model.match, model.fit:
        with pytest.raises(ImageError, match=r"pass \[image\].*reshape"):
            use(flat)


def test_a_bare_image_like_the_training_images_is_one():
    model = ExpertRecognizer(size=8, pixel_size=8).fit(IMAGES, LABELS)
    assert model.predict(IMAGES[1]).tolist() == [1]
    assert len(GaborFeatures(**SMALL).fit(IMAGES).transform(IMAGES[1])) == 1


def test_a_grey_photograph_of_another_shape_is_one_image():
    digits = load_digits()
    by_class = digits.data[np.argsort(digits.target, kind="stable")]
    for transformer in (GaborFeatures(grid=2), GaborFeatures(grid=2).fit(digits.images)):
        assert len(transformer.transform(grey_photograph())) == 1
        for table in (digits.data, by_class):
            with pytest.raises(ValueError, match="flattened"):
                transformer.transform(table)


def test_flattened_frames_of_a_film_are_not_one_image():
    scene = grey_photograph()
    frames = np.stack([scene[:16, start : start + 16].ravel() for start in range(64)])
    with pytest.raises(ValueError, match="flattened"):
        GaborFeatures(**SMALL).transform(frames)


def test_a_dataset_may_seek_in_one_file():
    class Pages(Dataset):
        def __getitem__(self, index):
            scan.seek(index)
            return scan

    first, *others = map(Image.fromarray, IMAGES)
    first.save("scan.tif", save_all=True, append_images=others)
    with Image.open("scan.tif") as scan:
        assert_array_equal(extract(Pages(IMAGES), **SMALL), extract(IMAGES, **SMALL))


def test_a_dataset_that_can_be_iterated_loses_its_labels_too():
    class Iterable(Dataset):
        def __iter__(self):
            return iter(self.examples)

    dataset = Iterable(list(zip(IMAGES, LABELS, strict=True)))
    assert_array_equal(extract(dataset, **SMALL), extract(IMAGES, **SMALL))


def test_a_header_beside_an_image_is_not_one():
    Path("scenes").mkdir()
    Image.fromarray(IMAGES[0]).save("scenes/a.tif")
    Path("scenes/a.hdr").write_text("ENVI\nsamples = 14\n")
    assert len(extract("scenes", **SMALL)) == 1
    Path("scenes/sky.hdr").write_text("#?RADIANCE\n")
    with pytest.raises(ImageError, match="Radiance"):
        extract("scenes", **SMALL)
