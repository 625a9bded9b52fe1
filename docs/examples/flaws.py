"""
Flaws in a surface
==================

An `~fastgabor.Inspector` learns from good images alone. Here they are twelve tiles of a photograph
of bricks. Three other tiles get a crack, a stain and nothing, and all three are darker than before.
The photograph is scikit-image's sample, from CC0Textures, under CC0.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, draw

import fastgabor

tiles = data.brick().reshape(4, 128, 4, 128).swapaxes(1, 2).reshape(16, 128, 128)
model = fastgabor.Inspector().fit(np.delete(tiles, [5, 6, 9, 10], axis=0))

cracked, stained, sound = new = 0.7 * tiles[[5, 6, 9]]
cracked[draw.bezier_curve(30, 20, 70, 45, 60, 95, weight=1)] *= 0.6
stained[draw.ellipse(90, 50, 6, 9)] *= 0.7

# %%
# A map says how odd each pixel is, and `find` puts a box around whatever exceeds the threshold.

figure, axes = plt.subplots(2, 3, figsize=(9, 5.6), layout="constrained")
for (above, below), tile in zip(axes.T, new, strict=True):
    flaws = model.find(tile)
    above.imshow(tile, cmap="gray", vmin=20, vmax=150)
    above.set_title("Flawed" if len(flaws["score"]) else "Good")
    for top, left, bottom, right, _, _ in zip(*flaws.values(), strict=True):
        box = plt.Rectangle((left, top), right - left, bottom - top, fill=False, color="gold")
        above.add_patch(box)
    shown = below.imshow(model.flaw_map(tile) / model.threshold_, cmap="magma", vmin=0.3, vmax=1.5)
    above.set_axis_off()
    below.set_axis_off()
figure.colorbar(shown, ax=axes[1], label="Share of the threshold")
plt.show()
