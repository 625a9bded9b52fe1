"""`fastgabor compile`."""

import pytest

from artmap_nb.runtime import cache
from fastgabor.cli.main import main
from tests.runtime.programs import run


def test_it_leaves_no_kernel_to_compile():
    code = """
        import contextlib, importlib, pkgutil, sys
        from numba.extending import is_jitted
        import artmap_nb, fastgabor
        from fastgabor.cli.main import main

        with contextlib.redirect_stdout(sys.stderr):
            print(main(["compile"]), file=sys.__stdout__)
        for package in (artmap_nb, fastgabor):
            for found in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
                if "napari" not in found.name:
                    for name, value in vars(importlib.import_module(found.name)).items():
                        if is_jitted(value) and value.targetoptions.get("nogil"):
                            print(*[] if value.overloads else [name])
    """
    assert run(code) == ["0"]


def test_one_part_with_progress(capsys):
    assert main(["compile", "features"]) == 0
    assert capsys.readouterr().out.startswith("1/1 features ... ")


def test_mistakes_are_named(capsys, monkeypatch):
    with pytest.raises(SystemExit):
        main(["compile", "feature"])
    assert "no part 'feature'" in capsys.readouterr().err
    monkeypatch.setattr(cache, "writable_folder", lambda function: None)
    assert main(["compile"]) == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
