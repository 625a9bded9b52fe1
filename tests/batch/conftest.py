import pytest

from tests.batch.helpers import write_pictures


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def paths():
    return write_pictures("photos", 11)


@pytest.fixture(params=["out.npy", "out.zarr"])
def output(request):
    return request.param
