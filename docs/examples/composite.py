"""
Fibres in a composite
=====================

With ``volume=True``, `~fastgabor.orientation` finds the axis of the fibres at every voxel. This
drawn composite has three plies, whose fibres cross the slices, and as much noise as signal.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastgabor

rng = np.random.default_rng(0)
places = np.moveaxis(np.indices((48, 72, 72), np.float32), 0, -1)
plies = np.array([[0.34, 0.94, 0], [0.96, 0.28, 0], [0.5, 0, 0.87]])
plies /= np.linalg.norm(plies, axis=1, keepdims=True)
ply = np.broadcast_to(np.arange(72) // 24, places.shape[:3])

volume = np.zeros(ply.shape, np.float32)
for number, axis in enumerate(plies):
    across = places[ply == number] @ np.linalg.svd([axis])[2][1:].T
    # Each fibre lies near a point of a grid, seven voxels wide, in the plane across the axis.
    cells = np.floor(across / 7).astype(int)
    centres = 7 * cells + rng.uniform(2.5, 4.5, (40, 40, 2))[cells[:, 0], cells[:, 1]]
    volume[ply == number] = np.linalg.norm(across - centres, axis=1) < 2.2
volume += rng.normal(0, volume.std(), volume.shape)

field = fastgabor.orientation(volume, volume=True)

# %%
# The axis has its components in the array's order. Here they are shown as red for across the
# slices, green for down and blue for along.

errors = np.degrees(np.arccos(np.minimum(abs(np.einsum("i...,...i", field.axis, plies[ply])), 1)))

figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.5), layout="constrained")
axes[0].imshow(volume[24], cmap="gray")
axes[1].imshow(np.moveaxis(abs(field.axis[:, 24]), 0, -1))
axes[2].hist(errors.ravel(), bins=60, range=(0, 15), density=True)
axes[2].set(xlabel="Degrees", yticks=[], title=f"Error: the median is {np.median(errors):.1f}°")
for axis, title in zip(axes[:2], ["The middle slice", "The fibres' axis"], strict=True):
    axis.set_title(title)
    axis.set_axis_off()
plt.show()
