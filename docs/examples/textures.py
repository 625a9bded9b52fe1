"""
Texture segmentation
====================

`~fastgabor.segment` cuts an image into a given number of textures, without any training. The three
materials here have the same mean and contrast, so no threshold could tell them apart.
The bricks and gravel are from CC0Textures and the grass is by linolafett, all under CC0, as
scikit-image ships them.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linear_sum_assignment
from skimage import data
from sklearn.metrics import confusion_matrix

import fastgabor

rows, columns = np.mgrid[:512, :512]
truth = np.where(columns + 40 * np.sin(rows / 60) < 256, 1, 2)
truth[np.hypot(rows - 256, columns - 256) < 130] = 3
textures = [data.brick(), data.grass(), data.gravel()]
image = np.choose(truth - 1, [(values - values.mean()) / values.std() for values in textures])

labels = fastgabor.segment(image, 3)

# %%
# The segments' numbers are arbitrary, so match them with the materials before counting.

overlaps = confusion_matrix(truth.ravel(), labels.ravel())
right = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum() / truth.size

figure, axes = plt.subplots(1, 2, figsize=(8, 4.3), layout="constrained")
for axis, title in zip(axes, ["Brick, grass and gravel", f"{right:.1%} right"], strict=True):
    axis.imshow(image, cmap="gray", vmin=-2.5, vmax=2.5)
    axis.set_title(title)
    axis.set_axis_off()
axes[1].imshow(labels, cmap="brg", alpha=0.3, interpolation="nearest")
plt.show()
