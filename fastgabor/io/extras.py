"""Libraries that only some jobs need."""

import importlib
from types import ModuleType

_PACKAGES = {
    "zarr": ("zarr", '"zarr>=3.1"'),
    "distributed": ("dask", '"dask[array,distributed]"'),
    "pyarrow": ("parquet", "pyarrow"),
    "SimpleITK": ("medical", "SimpleITK"),
    "s3fs": ("s3", "s3fs"),
    "gcsfs": ("gcs", "gcsfs"),
    "adlfs": ("azure", "adlfs"),
}


def require(module: str, purpose: str) -> ModuleType:
    """The module, or an `ImportError` that says how to install it."""
    extra, package = _PACKAGES[module.partition(".")[0]]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(f"{purpose} needs {module}", package, extra) from error


def missing_extra(need: str, packages: str, extra: str) -> ImportError:
    """The error that says what is needed, and both ways to install it."""
    return ImportError(
        f"{need}: pip install {packages} "
        f'(or, in fastgabor\'s source folder, pip install ".[{extra}]")'
    )
