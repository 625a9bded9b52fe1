"""The width of vectors that suits this processor."""

import os

from llvmlite import binding
from numba import config


def lanes_for(triple: str, features: str) -> int:
    """float32 lanes, chosen so that 16 vectors fit the registers."""
    if triple.startswith(("aarch64", "arm64")):  # 32 registers of 4; macOS lists no features.
        return 8
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


def _processor_features() -> str:
    """Those that Numba compiles for."""
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES)
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every system.
        return ""


# Any width runs on any processor, so that the variable lets one machine test them all.
LANES = {"4": 4, "8": 8, "16": 16}.get(
    os.environ.get("FASTGABOR_LANES", ""),
    lanes_for(binding.get_process_triple(), _processor_features()),
)
