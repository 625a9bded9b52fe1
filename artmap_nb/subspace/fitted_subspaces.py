"""What a fitted matcher stores, and the form that kernels need, derived from it on first use."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from artmap_nb import validation
from artmap_nb.subspace.exemplars import SearchIndex
from artmap_nb.subspace.nearest import tile_codes
from artmap_nb.validation import as_kernel_input, require, stored_array

_OPTIONAL = ("centres_", "mixing_", "classes_", "exemplar_classes_")


class FittedSubspaces(BaseEstimator):
    """The fitted attributes. Those that a kind of model has no use for are None."""

    centres_: np.ndarray | None
    separate_routing_: bool
    means_: np.ndarray
    components_: np.ndarray
    mixing_: np.ndarray | None
    codes_: np.ndarray
    exemplar_clusters_: np.ndarray
    exemplar_classes_: np.ndarray | None
    classes_: np.ndarray | None

    @cached_property
    def _index(self) -> SearchIndex:
        self._check_state()
        return self._build_index()

    def _build_index(self) -> SearchIndex:
        def ready(array: np.ndarray) -> np.ndarray:
            return as_kernel_input(np.asarray(array), array.dtype)

        components = ready(self.components_)
        return SearchIndex(
            None if self.centres_ is None else ready(self.centres_),
            ready(self.means_),
            components,
            components if self.mixing_ is None else ready(self.mixing_),
            tile_codes(self.codes_, self.exemplar_clusters_, len(components)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def _check_state(self) -> None:
        """Raise ValueError unless the fitted attributes are safe for kernels and make sense."""
        columns = validation.stored_columns(self)
        for name in _OPTIONAL:
            require(hasattr(self, name), f"{name} is missing")
        separate = getattr(self, "separate_routing_", None)
        require(isinstance(separate, bool | np.bool_), "separate_routing_ is missing or invalid")
        means = stored_array(self, "means_", None, None, columns)
        count, dtype = len(means), means.dtype
        require(dtype in (np.float32, np.float64), f"means_ has the dtype {dtype}")
        components = stored_array(self, "components_", dtype, count, None, columns)
        if self.mixing_ is not None:
            stored_array(self, "mixing_", dtype, *components.shape)
        exemplars = len(stored_array(self, "codes_", dtype, None, components.shape[1]))
        clusters = validation.stored_indices(self, "exemplar_clusters_", exemplars, count)
        require(len(np.unique(clusters)) == count, "exemplar_clusters_ leaves a cluster empty")
        if self.centres_ is None:
            require(not separate and self.classes_ is not None, "centres_ is missing")
        else:
            stored_array(self, "centres_", dtype, count, None if separate else columns)
        if self.classes_ is not None or self.exemplar_classes_ is not None:
            classes = len(validation.stored_classes(self))
            labels = validation.stored_indices(self, "exemplar_classes_", exemplars, classes)
            one_each = classes == count and np.array_equal(labels, clusters)
            require(self.centres_ is not None or one_each, "exemplar_classes_ are not the clusters")
