"""Commands over time: how soon they start, and what scientific formats cost them."""

import subprocess
import sys

import numpy as np
import tifffile
from PIL import Image

import fastgabor
from benchmarks import datasets
from fastgabor.cli.main import main

_LINES = {
    "extract": "extract -o features.npy",
    "maps": "maps -o maps.tif",
    "regions": "regions --labels labels.png -o regions.csv",
    "segment": "segment -n 4 -o segments.png",
    "scribbles": "segment --scribbles strokes.png -o segments.png",
    "orientation": "orientation -o angles.csv",
    "enhance": "enhance -o ridges.png",
    "inspect": "inspect --model inspector.model -o report/",
    "detect": "detect --model detector.model -o found/",
}
_OPTIONS = ("-j1", "-q", "--overwrite")
_GEOTIFF_TAGS = [
    (33550, "d", 3, (30, 30, 0)),  # The size of a pixel.
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),  # The place of the corner.
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),  # The coordinate system.
]


class Start:
    """On one small image, most of a command's time goes to starting."""

    params = tuple(_LINES)
    param_names = ("command",)
    number, repeat, rounds, warmup_time = 1, 5, 1, 0

    def setup(self, command: str) -> None:
        folder, (image, *others) = datasets.scratch(), datasets.photographs_of_shape(7, 300, 400)
        cells = np.arange(1, 121, dtype=np.uint8).reshape(12, 10).repeat(25, 0).repeat(40, 1)
        strokes = np.zeros_like(image)
        strokes[50:250, 100:103], strokes[50:250, 300:303] = 1, 2
        for name, pixels in {"image": image, "labels": cells, "strokes": strokes}.items():
            Image.fromarray(pixels).save(folder / f"{name}.png")
        if command == "inspect":
            fastgabor.save(fastgabor.Inspector().fit(others), folder / "inspector.model")
        if command == "detect":
            model = fastgabor.Detector().fit(image[100:140, 100:200], others)
            fastgabor.save(model, folder / "detector.model")
        (folder / "features.npy").unlink(missing_ok=True)  # `extract` would find its job done.

    def time_one_image(self, command: str) -> None:
        line = [sys.executable, "-m", "fastgabor", *_LINES[command].split(), "image.png"]
        subprocess.run([*line, *_OPTIONS], cwd=datasets.scratch(), check=True)


class Formats:
    """`maps` from a file to one of the same format, in a program that has started already."""

    params = ("npy", "tif", "nii", "nii.gz")
    param_names = ("ending",)

    def setup(self, ending: str) -> None:
        import SimpleITK

        (image,) = datasets.photographs_of_shape(1, 1024, 1024)
        source, output = (str(datasets.scratch() / f"{name}.{ending}") for name in ("in", "out"))
        if ending == "npy":
            np.save(source, image)
        elif ending == "tif":
            tifffile.imwrite(source, image, compression="zlib", extratags=_GEOTIFF_TAGS)
        else:
            SimpleITK.WriteImage(SimpleITK.GetImageFromArray(image), source)
        self.line = ["maps", source, "-o", output, "--pool", "max", *_OPTIONS]
        self.time_maps(ending)

    def time_maps(self, ending: str) -> None:
        if status := main(self.line):
            raise RuntimeError(f"the command ended with status {status}")
