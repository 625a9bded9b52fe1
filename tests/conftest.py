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


@pytest.fixture(autouse=True, scope="session")
def _skip_without_symlinks(tmp_path_factory):
    """Windows allows symbolic links only to some users. A test that makes one is then skipped."""
    with pytest.MonkeyPatch.context() as patch:
        try:
            (tmp_path_factory.mktemp("links") / "link").symlink_to("target")
        except (OSError, NotImplementedError):
            for owner, name in (os, "symlink"), (Path, "symlink_to"):
                patch.setattr(owner, name, lambda *_, **__: pytest.skip("needs symbolic links"))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "FASTGABOR_DATA" not in os.environ:
        pytest.skip("FASTGABOR_DATA is not set")
    return Path(os.environ["FASTGABOR_DATA"]).resolve()
