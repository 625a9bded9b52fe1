import pytest

from fastgabor.cli.main import main
from fastgabor.experiments.papers import draper, hamilton, studies
from fastgabor.experiments.papers.protocol import NOT_IN_PAPER
from tests.experiments.sets import Page, row, write_set

FOLDERS = ("airplanes", "Faces_easy", "Motorbikes")


@pytest.fixture
def caltech(tmp_path, monkeypatch):
    """Stripes in Caltech-101's folders, and experiments that are cut down to fit them."""
    monkeypatch.setattr(hamilton, "TESTED", 4)
    for name, value in {"TESTED": 4, "EXAMPLES": (1, 2), "BACKGROUNDS": (2, 5), "POOL": 14}.items():
        monkeypatch.setattr(studies, name, value)
    counts = dict.fromkeys(FOLDERS, 15) | {"BACKGROUND_Google": 54}
    write_set(tmp_path / "caltech-101/101_ObjectCategories", counts)
    return tmp_path


def reproduce(experiment, folder, *options):
    return main(["reproduce", experiment, "--data", str(folder), "--runs", "1", *map(str, options)])


def test_hamilton_sets_every_variant_beside_the_paper(caltech, capsys):
    assert reproduce("hamilton", caltech, "--report", caltech / "r.html") == 0
    out = capsys.readouterr().out
    assert row(out, "paper") == [88.9, 3.45, 85.9, 3.41, 90.9, 2.76, 88.6]
    assert row(out.partition("Table 3")[2], "paper")[::2] == [48.0, 49.8, 48.6, 48.8]
    variants = ["ARTMAP, one network", "ARTMAP, all 57,600 features", hamilton.VOTERS]
    for name in (*variants, "linear SVM", NOT_IN_PAPER):
        assert row(out, name) == [100] * 4
    assert row(out, "RBF SVM, unscaled") == [50] * 4
    page = Page(caltech / "r.html")
    assert page.self_contained
    assert page.sources


def test_the_studies_have_tables_and_plots(caltech, capsys):
    assert reproduce("studies", caltech, "--report", caltech / "r.html") == 0
    _, examples, negatives, pooling = capsys.readouterr().out.split("--\n\n")
    for name in ("ARTMAP", "linear SVM", "back-propagation"):
        assert row(examples, name)[1] == row(negatives, name)[1] == 100
        assert row(pooling, name) == [100] * 3
    assert len(row(examples, NOT_IN_PAPER)) == 2
    page = Page(caltech / "r.html")
    assert page.self_contained
    assert len(page.sources) == 3


def test_draper_has_six_columns_and_three_subspaces(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(draper, "_FEWEST", 10)
    write_set(tmp_path, {"cat": 10, "dog": 10})
    assert reproduce("draper", tmp_path, "--report", tmp_path / "r.html") == 0
    out = capsys.readouterr().out
    assert "trains on 16 images" in out
    names = ["EOR", "PCA", "Corr", "Edge Corr", "Cluster (full res)", "Cluster (multiscale)"]
    for name, paper in zip(names, [89.9, 88.3, 88.6, 89.2, 85.1, 73.7], strict=True):
        assert row(out, name)[:2] == [paper, 100]
    for name in ("EOR, ICA", "EOR, factor analysis", NOT_IN_PAPER):
        assert row(out, name) == [100, 1, 1]
    assert Page(tmp_path / "r.html").self_contained


def test_draper_on_the_files_as_distributed(data, capsys):
    assert reproduce("draper", data / "catdog_tiff") == 0
    out = capsys.readouterr().out
    assert "trains on 160 images" in out
    assert min(row(out, name)[1] for name in ("EOR", "Corr")) > 75


@pytest.mark.parametrize(
    ("experiment", "words"),
    [
        ("hamilton", ["Faces_easy", "data.caltech.edu"]),
        ("studies", ["BACKGROUND_Google", "data.caltech.edu"]),
        ("draper", ["cat and dog", "github.com"]),
    ],
)
def test_a_wrong_folder_is_told_what_is_expected(tmp_path, capsys, experiment, words):
    few = write_set(
        tmp_path / "few", dict.fromkeys([*FOLDERS, "BACKGROUND_Google", "cat", "dog"], 2)
    )
    problems = {tmp_path / "none": "not found", few / "cat": "no images", few: "found 2 images"}
    for folder, problem in problems.items():
        assert reproduce(experiment, folder) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert all(word in line for word in [str(folder), problem, *words])
    with pytest.raises(SystemExit):
        main(["reproduce", experiment])
    assert words[1] in capsys.readouterr().err
