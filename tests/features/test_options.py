"""Each option is declared once, and reaches every interface."""

import argparse
import inspect
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import fastgabor
from fastgabor import ArtmapRecognizer, GaborBank, GaborFeatures, extract
from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.features.kinds import KINDS
from fastgabor.features.options import OPTIONS
from tests.pictures import noise, photograph


def test_the_options_are_the_kinds_fields():
    fields = {name for kind in KINDS.values() for name in kind().options()}
    assert fields - {"bands"} == set(OPTIONS)
    assert OPTIONS["kind"].metadata["flags"]["--kind"]["choices"] == tuple(KINDS)


@pytest.mark.parametrize("front", [extract, GaborFeatures, ArtmapRecognizer])
def test_signatures_and_docstrings_have_them_all(front):
    assert set(OPTIONS) <= set(inspect.signature(front).parameters)
    assert set(OPTIONS) <= set(front.__doc__.splitlines())


def test_flags_give_only_what_was_asked_for():
    options.add_features(parser := argparse.ArgumentParser())
    line = "--kind texture --size 9x8 --no-contrast --draft --channel-axis -3"
    expected = {"size": (9, 8), "contrast": False, "draft": True, "channel_axis": -3}
    assert options.chosen_features(parser.parse_args(line.split(), Arguments())) == expected | {
        "kind": "texture"
    }


def test_options_that_do_not_apply_or_exist():
    with pytest.raises(ValueError, match="contrast does not apply"):
        extract(noise(9, 9), contrast=False)
    with pytest.raises(TypeError, match="no option 'colour'"):
        extract(noise(9, 9), colour=False)


@pytest.mark.parametrize(
    ("settings", "last"),
    [
        ({"kind": "texture"}, "wavelength14.74_angle157.5_deviation"),
        ({"kind": "texture", "rotation_invariant": True}, "wavelength14.74_harmonic4_deviation"),
        ({"kind": "edges", "size": 2}, "level0_wavelength3_angle-157.5_row1_column1"),
        ({"grid": 1, "bank": GaborBank(4)}, "wavelength4_angle135_imaginary_row0_column0"),
        (
            {"kind": "texture", "bank": GaborBank(4, phase=[0, 1])},
            "filter7_wavelength4_angle135_deviation",
        ),
        ({"kind": "texture", "bank": GaborBank.from_kernels([[[1]]] * 2)}, "filter1_deviation"),
        ({"kind": "c1", "size": 9}, "band7_wavelength"),
    ],
)
def test_names_say_what_a_column_is(settings, last):
    names = GaborFeatures(**settings).get_feature_names_out()
    assert names[-1].startswith(last)
    assert len(set(names)) == extract(noise(9, 9), **settings).shape[1]


def test_returned_types_are_public(tmp_path):
    (batch,) = fastgabor.stream([None], on_error="skip")
    assert type(batch) is fastgabor.Batch and type(batch.failures[0]) is fastgabor.Failure
    assert type(fastgabor.extract_to(noise(9, 9), tmp_path / "a.npy")) is fastgabor.Report


def test_a_draft_is_near_the_full_image_and_is_remembered(tmp_path):
    Image.fromarray(photograph()).resize((1600, 1200)).save(path := tmp_path / "a.jpg")
    full, draft = extract(path), extract(path, draft=True)
    assert 0 < np.linalg.norm(draft - full) < 0.02 * np.linalg.norm(full)
    fastgabor.save(GaborFeatures(draft=True).fit([path]), tmp_path / "a.model")
    assert_array_equal(fastgabor.load(tmp_path / "a.model").transform([path]), draft)
    fastgabor.extract_to(path, tmp_path / "a.npy", draft=True)
    assert json.loads((tmp_path / "a.npy.json").read_text())["settings"]["draft"] is True
    masked = {"kind": "texture", "size": 50, "mask": np.tri(1200, 1600, dtype=bool)}
    assert_array_equal(extract(path, draft=True, **masked), extract(path, **masked))
