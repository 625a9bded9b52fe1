"""Fast Gabor features, and image recognisers built on them."""

import lazy_loader

import artmap_nb  # noqa: F401  It makes the lazy imports possible after the main thread has ended.
from fastgabor import moved_modules

moved_modules.keep_importable()

# Lazy, so that a program pays only for what it uses. The public names are in the stub.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
