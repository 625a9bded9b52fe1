"""
A batch job
===========

`~fastgabor.extract_to` writes the features of a folder to disk, a chunk at a time. Here a damaged
file stops the job. Once it is told to skip such files, the same call goes on from where it stopped.
On the command line, that is
``fastgabor extract tiles/ -o features.npy --kind texture --skip-errors``.
The bricks and gravel are from CC0Textures and the grass is by linolafett, all under CC0, as
scikit-image ships them.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from skimage import data, util
from sklearn.decomposition import PCA

import fastgabor

# %%
# Make a folder of 192 tiles of three materials, and damage one of them.

scratch = tempfile.TemporaryDirectory()
tiles, output = Path(scratch.name, "tiles"), Path(scratch.name, "features.npy")
materials = ["brick", "grass", "gravel"]
for material in materials:
    (tiles / material).mkdir(parents=True)
    blocks = util.view_as_blocks(getattr(data, material)(), (64, 64)).reshape(-1, 64, 64)
    for number, block in enumerate(blocks):
        Image.fromarray(block).save(tiles / material / f"{number:02}.png")
damaged = tiles / "gravel/10.png"
_ = damaged.write_bytes(damaged.read_bytes()[:500])

# %%
# The first run stops at that file, and keeps the chunks before it.

try:
    fastgabor.extract_to(tiles, output, kind="texture", chunk_size=32)
except fastgabor.ImageError as error:
    print(str(error).replace(scratch.name, "…"))

# %%
# The second computes only the rest. The damaged file's row is NaN.

report = fastgabor.extract_to(tiles, output, kind="texture", chunk_size=32, on_error="skip")
print(f"Computed {report.computed} of {report.shape[0]} rows.")
print("Skipped:", [failure.row for failure in report.failures])

# %%
# The output is a plain NumPy file, with its rows in the order of the files' names.

features, labels = np.load(output), np.repeat(materials, 64)
scratch.cleanup()
good = ~np.isnan(features[:, 0])
points = PCA(2).fit_transform(np.log(features[good]))

figure, axis = plt.subplots(figsize=(6, 4.2), layout="constrained")
for material in materials:
    axis.scatter(*points[labels[good] == material].T, s=18, label=material)
axis.set(xlabel="first principal component", ylabel="second principal component")
axis.legend(loc="lower right")
plt.show()
