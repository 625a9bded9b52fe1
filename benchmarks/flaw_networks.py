"""PatchCore (Roth et al. 2022) and PaDiM (Defard et al. 2021) on ResNet-18: rivals to `Inspector`.

They need torch, safetensors and huggingface_hub. Images keep their own resolution, and the
weights are torchvision's, as in both papers.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn import functional

Layers = list[torch.Tensor]

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


@functools.cache
def _convolutions() -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Each convolution's weights and bias, with its batch normalisation folded in."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    state, folded = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")), {}
    for key, weights in state.items():
        if weights.ndim == 4:
            name = key.removesuffix(".weight")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + 1e-5).sqrt()
            scaled = (weights * gain[:, None, None, None]).to(memory_format=torch.channels_last)
            folded[name] = scaled, state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
    return folded


def _convolve(values: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
    weights, bias = _convolutions()[name]
    return functional.conv2d(values, weights, bias, stride, weights.shape[-1] // 2)


def layers_of(image: np.ndarray) -> Layers:
    """The outputs of the first three stages for a grey uint8 image."""
    values = ((torch.tensor(image) / 255 - _MEAN) / _DEVIATION)[None]
    values = _convolve(values.to(memory_format=torch.channels_last), "conv1", 2).relu_()
    values, layers = functional.max_pool2d(values, 3, 2, 1), []
    for stage in (1, 2, 3):
        for block in (0, 1):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            inner = _convolve(_convolve(values, f"{name}.conv1", stride).relu_(), f"{name}.conv2")
            values = _convolve(values, f"{name}.downsample.0", 2) if stride == 2 else values
            values = (values + inner).relu_()
        layers.append(values)
    return layers


def _rows(layers: Layers, mode: str) -> torch.Tensor:
    """(place, channel), on the first layer's grid."""
    size = layers[0].shape[2:]
    joined = torch.cat([functional.interpolate(layer, size, mode=mode) for layer in layers], 1)
    return joined[0].flatten(1).T


def _as_map(distances: torch.Tensor, grid: torch.Size, shape: tuple[int, ...]) -> np.ndarray:
    enlarged = functional.interpolate(distances.reshape(1, 1, *grid), shape, mode="bilinear")
    return gaussian_filter(enlarged[0, 0].numpy(), 4)


class PatchCore:
    """Each patch's distance to the nearest of a greedy coreset of 1 % of the good patches."""

    def __init__(self, good: Sequence[Layers]) -> None:
        patches = torch.cat([self._patches(layers) for layers in good])
        generator = torch.Generator().manual_seed(0)
        small = patches @ torch.randn(patches.shape[1], 128, generator=generator)
        norms, gaps, chosen = small.square().sum(1), torch.full((len(small),), torch.inf), [0]
        while len(chosen) < len(patches) // 100:
            gaps = gaps.minimum(norms + norms[chosen[-1]] - 2 * (small @ small[chosen[-1]]))
            chosen.append(int(gaps.argmax()))
        self.memory = patches[chosen]

    def _patches(self, layers: Layers) -> torch.Tensor:
        return _rows([functional.avg_pool2d(layer, 3, 1, 1) for layer in layers[1:]], "bilinear")

    def judge(self, layers: Layers, shape: tuple[int, ...]) -> tuple[float, np.ndarray]:
        distances = torch.cdist(self._patches(layers), self.memory).amin(1)
        return float(distances.max()), _as_map(distances, layers[1].shape[2:], shape)


class PaDiM:
    """The Mahalanobis distance at each place, in 100 channels chosen at random."""

    def __init__(self, good: Sequence[Layers]) -> None:
        self.channels = torch.randperm(448, generator=torch.Generator().manual_seed(0))[:100]
        rows = torch.stack([_rows(layers, "nearest")[:, self.channels] for layers in good], 1)
        self.mean = rows.mean(1)
        rows -= self.mean[:, None]
        covariance = rows.mT @ rows / (len(good) - 1) + 0.01 * torch.eye(100)
        self.precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))

    def judge(self, layers: Layers, shape: tuple[int, ...]) -> tuple[float, np.ndarray]:
        rows = (_rows(layers, "nearest")[:, self.channels] - self.mean)[:, None]
        distances = (rows @ self.precision * rows).sum((1, 2)).sqrt()
        flaw_map = _as_map(distances, layers[0].shape[2:], shape)
        return float(flaw_map.max()), flaw_map
