"""A pretrained image network from the Hugging Face hub, as frozen features."""

import contextlib
import dataclasses
import functools
import importlib.util
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from fastgabor.experiments.descriptors import RgbDescriptor
from fastgabor.io.extras import missing_extra

_LIBRARIES = ("torch", "torchvision", "transformers", "timm")
_BATCH = 8  # On one thread, larger batches are no quicker.
_UNUSED_WEIGHTS = ("pooler", "mask_token", "num_batches_tracked")


@dataclasses.dataclass(frozen=True)
class PretrainedNetwork(RgbDescriptor):
    """The network's pooled output and, for a transformer, the mean of its tokens.

    `name` is a name on the hub, or a folder. Images are prepared as the network's makers prescribe.
    """

    name: str

    @functools.cached_property
    def count(self) -> int:
        try:
            return self.describe([Image.new("RGB", (224, 224))]).shape[1]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{self.name} cannot serve as an image network: {error}") from error

    def describe(self, images: Sequence[Image.Image]) -> np.ndarray:
        batches = (images[start : start + _BATCH] for start in range(0, len(images), _BATCH))
        return np.concatenate([self._embed(list(batch)) for batch in batches])

    @contextlib.contextmanager
    def on_calling_threads(self) -> Iterator[None]:
        """Keep PyTorch from starting threads of its own, since ours each bring it images."""
        _ = self.count  # Loads the network, or says what is missing.
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def _embed(self, images: list[Image.Image]) -> np.ndarray:
        processor, model, has_pooler = self._loaded
        import torch

        torch.get_num_threads()  # A new thread takes on the process's limit only when asked.
        with torch.inference_mode():
            output = model(**processor(images=images, return_tensors="pt"))
        hidden = output.last_hidden_state.numpy()
        pooled = output.get("pooler_output") if has_pooler else None
        if pooled is not None:
            summary = pooled.numpy().reshape(len(images), -1)
        else:
            summary = hidden[:, 0] if hidden.ndim == 3 else hidden.mean(axis=(2, 3))
        return np.hstack([summary, hidden.mean(axis=1)]) if hidden.ndim == 3 else summary

    @functools.cached_property
    def _loaded(self) -> tuple[Any, Any, bool]:
        """The image processor, the network, and whether its pooler has weights."""
        if missing := [name for name in _LIBRARIES if importlib.util.find_spec(name) is None]:
            need = f"the network {self.name} needs more libraries"
            raise missing_extra(need, " ".join(missing), "networks")
        import torch
        from transformers import AutoImageProcessor, AutoModel

        with _quiet_loading():
            # A repository's own code is never run.
            processor = AutoImageProcessor.from_pretrained(self.name, trust_remote_code=False)
            model, report = AutoModel.from_pretrained(
                self.name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        # Weights that a checkpoint lacks are random. A classifier's often lacks the pooler's.
        absent = sorted(report["missing_keys"])
        if needed := [key for key in absent if not any(word in key for word in _UNUSED_WEIGHTS)]:
            raise ValueError(f"its checkpoint has no weights for {needed[0]}")
        if hasattr(model.config, "mask_ratio"):  # A masked autoencoder would hide random patches.
            model.config.mask_ratio = 0.0
        tower = getattr(model, "vision_model", model)  # Of a model that also reads text.
        tower = tower.eval().to(memory_format=torch.channels_last)
        return processor, tower, not any("pooler" in key for key in absent)


@contextlib.contextmanager
def _quiet_loading() -> Iterator[None]:
    """transformers reports at length that the classifier's weights go unused."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
