"""
Segmentation from scribbles
===========================

`~fastgabor.PixelClassifier` learns from a few strokes, and labels the whole image. Strokes are an
image of class numbers, with 0 where nothing is marked, as a painting tool such as napari makes.
The bricks and gravel are from CC0Textures and the grass is by linolafett, all under CC0, as
scikit-image ships them.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import fastgabor

textures = [data.brick(), data.grass(), data.gravel()]
rows, columns = np.mgrid[:512, :512]
truth = 1 + ((rows + 25 * np.sin(columns / 45) + 0.3 * columns) // 135).astype(int) % 3
image = np.choose(truth - 1, [(values - values.mean()) / values.std() for values in textures])

# %%
# The bricks and the grass each lie in two bands, and are marked in only one.

scribbles = np.zeros(image.shape, np.uint8)
for label in (1, 2, 3):
    middle = 135 * (label - 0.5) - 25 * np.sin(columns / 45) - 0.3 * columns
    scribbles[(abs(rows - middle) < 4) & (columns > 10) & (columns < 250)] = label

model = fastgabor.PixelClassifier().fit(image, scribbles)
labels = model.predict(image)
certainty = model.predict_proba(image).max(axis=-1)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
colours = {"cmap": "brg", "vmin": 1, "vmax": 3, "interpolation": "nearest"}
for axis in axes[:2]:
    axis.imshow(image, cmap="gray", vmin=-2.5, vmax=2.5)
axes[0].imshow(np.ma.masked_equal(scribbles, 0), **colours)
axes[1].imshow(labels, alpha=0.3, **colours)
figure.colorbar(axes[2].imshow(certainty, cmap="magma", vmin=1 / 3, vmax=1), shrink=0.8)
titles = ["Three strokes", f"{np.mean(labels == truth):.1%} right", "Largest probability"]
for axis, title in zip(axes, titles, strict=True):
    axis.set_title(title)
    axis.set_axis_off()
plt.show()
