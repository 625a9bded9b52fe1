"""`extract` inside other programs."""

import functools
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

from artmap_nb.runtime.cores import thread_count
from fastgabor import extract
from fastgabor.images.resize import resize_matrix
from tests.pictures import noise

IMAGES = noise(6, 40, 50)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    text = process.communicate(timeout=500)[0]
    assert process.returncode == 0
    return text.strip()


@pytest.mark.parametrize("kind", ["linear", "energy"])
def test_eight_threads(kind):
    work = functools.partial(extract, kind=kind)
    with ThreadPoolExecutor(8) as pool:
        assert (np.array(list(pool.map(work, [IMAGES] * 16))) == work(IMAGES)).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_child_processes(method):
    works = [functools.partial(extract, engine=engine, n_jobs=2) for engine in ("fused", "fft")]
    expected = [work(IMAGES) for work in works]
    with multiprocessing.get_context(method).Pool(1) as pool:
        for work, rows in zip(works, expected, strict=True):
            np.testing.assert_array_equal(pool.apply_async(work, [IMAGES]).get(200), rows)


def test_joblib_workers_share_the_cores():
    expected, cores = extract(IMAGES), joblib.cpu_count()
    with joblib.Parallel(2) as parallel:
        np.testing.assert_array_equal(parallel([joblib.delayed(extract)(IMAGES)])[0], expected)
        assert parallel([joblib.delayed(thread_count)(None)])[0] <= max(1, cores // 2)


def test_extract_imports_little():
    extract(IMAGES)
    code = "import sys, numpy, fastgabor; fastgabor.extract(numpy.eye(9)); print(*sys.modules)"
    assert not {"sklearn", "matplotlib", "pyfftw", "dask"} & set(output(python(code)).split())


def test_ctrl_c_stops_a_long_call():
    code = """if True:
        import _thread, threading, time, numpy as np, fastgabor
        image, out = np.eye(300), np.zeros((200_000, 64), "f4")
        def interrupt():
            while not out[5].any():
                time.sleep(0.001)
            _thread.interrupt_main()
        threading.Thread(target=interrupt).start()
        try:
            fastgabor.extract([image] * len(out), grid=1, out=out)
        except KeyboardInterrupt:
            print(out.any(axis=1).sum())
    """
    assert int(output(python(code))) < 5000


# A few small kernels, which compile in a second. All kernels share one cache.
RESIZE = "from fastgabor.images.resize import resize_matrix as f; print(f(9, 4).weights.std())"


def test_four_processes_on_a_cold_cache(tmp_path):
    processes = [python(RESIZE, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(4)]
    answers = {*map(output, processes), output(python(RESIZE, NUMBA_CACHE_DIR=str(tmp_path)))}
    assert answers == {str(resize_matrix(9, 4).weights.std())}


def test_nowhere_to_write_a_cache(tmp_path):
    """Files stand where the folders would go, since permissions do not stop an administrator."""
    for package in ("fastgabor", "artmap_nb"):
        source = Path(__file__).parents[2] / package
        shutil.copytree(source, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in tmp_path.rglob("__init__.py"):
        (blocked := module.with_name("__pycache__")).touch()
    code = f"""if True:
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        {RESIZE}
        print(sys.modules[f.__module__]._fill_taps.stats.cache_path)
    """
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    expected = [str(resize_matrix(9, 4).weights.std()), "None"]
    assert output(python(code, **homes)).split() == expected
