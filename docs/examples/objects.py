"""
Objects in a scene
==================

A `~fastgabor.Detector` learns an object from a few crops and some images without it. Here it is
shown two coins, and looks for the others, some of which are much smaller or larger.
The photograph is scikit-image's sample, from the Brooklyn Museum.
"""

import matplotlib.pyplot as plt
from skimage import data

import fastgabor

scene = data.coins()
examples = [scene[95:155, 15:75], scene[164:224, 182:242]]
backgrounds = [image[::2, ::2] for image in (data.brick(), data.camera(), data.gravel())]

model = fastgabor.Detector(scales=(0.7, 1.4)).fit(examples, backgrounds)
boxes = model.detect(scene)

# %%
# Each box is labelled with its score. The threshold came from the backgrounds.

figure, axis = plt.subplots(figsize=(6.4, 5.3), layout="constrained")
axis.imshow(scene, cmap="gray")
for top, left, bottom, right, score in zip(*boxes.values(), strict=True):
    axis.add_patch(plt.Rectangle((left, top), right - left, bottom - top, fill=False, color="gold"))
    axis.text(left + 2, top + 2, f"{score:.0f}", color="gold", va="top")
axis.set_title(f"{len(boxes['score'])} boxes score above {model.threshold_:.1f}")
axis.set_axis_off()
plt.show()
