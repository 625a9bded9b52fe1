"""The calls that the manual says give other tools' numbers."""

import cv2
import numpy as np
import pytest
import skimage.filters

from fastgabor import GaborBank, convolve
from tests.pictures import grey_photograph


@pytest.mark.parametrize(("theta", "psi"), [(0, 0), (0.4, np.pi / 2), (2.5, 1)])
def test_opencv(theta, psi):
    image = grey_photograph()
    kernel = cv2.getGaborKernel((21, 21), sigma=4, theta=theta, lambd=10, gamma=0.6, psi=psi)
    expected = cv2.filter2D(image, cv2.CV_64F, kernel)
    bank = GaborBank(10, orientations=[theta], sigma=4, aspect_ratio=0.6, phase=psi, size=21)
    found = convolve(image, bank, border="mirror101")[0]
    assert abs(found - expected).max() < 1e-5 * abs(expected).max()


@pytest.mark.parametrize("theta", [0, 0.4, np.pi / 4, np.pi / 2, 2.5])
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {}),
        ({"bandwidth": 1.7}, {"bandwidth": 1.7}),
        ({"sigma_x": 2, "sigma_y": 5}, {"sigma": 2, "aspect_ratio": 2 / 5}),
        ({"sigma_x": 3, "sigma_y": 1}, {"sigma": 3, "aspect_ratio": 3}),
    ],
)
def test_scikit_image(theta, theirs, ours):
    image = grey_photograph(60, 70).astype(float)
    real, imaginary = skimage.filters.gabor(image, 0.2, theta, **theirs)
    bank = GaborBank.skimage(0.2, orientations=[theta], **ours)
    found = convolve(image, bank, border="mirror")[0]
    assert abs(found - (real + 1j * imaginary)).max() < 1e-5 * np.hypot(real, imaginary).max()
