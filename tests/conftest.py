import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "FASTGABOR_DATA" not in os.environ:
        pytest.skip("FASTGABOR_DATA is not set")
    return Path(os.environ["FASTGABOR_DATA"]).resolve()
