"""Forks and late threads of the programs that we run inside."""

import os

import pytest

from tests.runtime.programs import run


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_a_thread_that_plans_or_compiles():
    code = """
        import logging, os, signal, threading, time
        import numba
        from numba.extending import overload
        from artmap_nb.runtime.compiler import fork_guard
        from artmap_nb.runtime.threads import thread_map

        inside, planner = threading.Event(), threading.Lock()

        def plan():
            with fork_guard, fork_guard, planner:
                inside.set()
                time.sleep(0.2)
                logging.getLogger(str(time.time()))  # Takes a lock that a fork takes too.

        def stub(): ...

        @overload(stub)
        def slowly():
            inside.set()
            time.sleep(0.2)
            return lambda: 1

        def child():
            with fork_guard, planner:
                return numba.njit(lambda: 7)() + sum(thread_map(abs, [1, -1], 2))

        thread_map(abs, range(9), 2)
        for work in (plan, numba.njit(lambda: stub())):
            inside.clear()
            threading.Thread(target=work).start()
            inside.wait()
            if not (process := os.fork()):
                signal.alarm(200)
                thread = threading.Thread(target=lambda: os._exit(child()))
                thread.start()
                thread.join()
            print(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
    """
    assert run(code) == ["9", "9"]


def test_calls_after_the_main_thread_has_ended(tmp_path):
    code = f"""
        import threading
        import fastgabor

        def late():
            threading.main_thread().join()
            import numpy as np, tifffile
            from artmap_nb import FuzzyARTMAP, NearestSubspaceMatcher

            images = np.random.default_rng(0).random((40, 40, 50))
            tifffile.imwrite(path := {str(tmp_path / "a.tif")!r}, (images[0] * 255).astype("u1"))
            print(len(fastgabor.extract([path] * 5, n_jobs=2)))
            rows, labels = fastgabor.extract(images, n_jobs=2), np.arange(40) % 2
            for model in (FuzzyARTMAP(n_jobs=2), NearestSubspaceMatcher(n_jobs=2)):
                print(model.fit(rows, labels).score(rows, labels) > 0.9)

        threading.Thread(target=late).start()
    """
    assert run(code) == ["5", "True", "True"]
