"""
A table of cells
================

`~fastgabor.region_features` measures the texture of every region of a label image, and returns a
row for each. The simulated cells here are equally bright: some hold fine granules, and the others
coarse clumps.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import ndimage
from skimage import draw

import fastgabor

rng = np.random.default_rng(0)
shape = (384, 384)
image, labels = rng.normal(20, 3, shape), np.zeros(shape, int)
grains = [ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (0.8, 2.0)]
clumped = rng.integers(0, 2, 36)
for index, kind in enumerate(clumped):
    centre = 64 * np.array(divmod(index, 6)) + rng.uniform(28, 36, 2)
    cell = draw.ellipse(*centre, *rng.uniform(18, 27, 2), rotation=rng.uniform(0, np.pi))
    labels[cell] = index + 1
    image[cell] += 100 + 30 * grains[kind][cell] / grains[kind].std()

# %%
# The result is a dict of columns, which pandas takes as it is. `pool` averages over the angles, so
# that it does not matter which way a cell lies.

bank = fastgabor.GaborBank([3, 9], orientations=4, zero_mean=True, normalize="l2")
table = pd.DataFrame(fastgabor.region_features(image, labels, bank, pool="mean")).set_index("label")
print(table.head().to_string(float_format="%.1f"))

# %%
# The shorter wavelength alone tells the two kinds of cell apart.

fine, coarse = table.wavelength3_mean, table.wavelength9_mean

figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 4.2), layout="constrained")
left.imshow(image, cmap="gray")
left.set_axis_off()
for kind, (name, colour) in enumerate([("granular", "tab:cyan"), ("clumped", "tab:orange")]):
    left.contour(np.isin(labels, table.index[clumped == kind]), [0.5], colors=colour, linewidths=1)
    right.scatter(fine[clumped == kind], coarse[clumped == kind], c=colour, label=name)
right.set(xlabel="mean magnitude at 3 pixels", ylabel="mean magnitude at 9 pixels")
right.legend()
plt.show()
