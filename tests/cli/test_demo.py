import re

import numpy as np
from PIL import Image

from fastgabor.cli.commands import demo
from fastgabor.cli.main import main
from fastgabor.recognizers import RECOGNIZERS


def test_the_demo_extracts_draws_segments_and_recognises(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "(256, 57600)" in out
    assert re.search(r"[1-9][\d,]* images a second", out)
    scores = {name: float(score) for score, name in re.findall(r"([\d.]+) %  (\w+)", out)}
    assert all(scores[name] > 85 for name in RECOGNIZERS)
    assert float(re.search(r"([\d.]+) % of the pixels right", out)[1]) > 95
    assert {path.name for path in tmp_path.iterdir()} == {demo.PICTURE, demo.SEGMENTS}
    assert np.asarray(Image.open("fastgabor-demo.png")).std() > 30
