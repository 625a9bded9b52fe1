import itertools
import threading

import pytest

from fastgabor.io.read_ahead import MAX_BYTES, read_ahead


@pytest.mark.parametrize(("size", "taken"), [(0, 6), (MAX_BYTES // 3 + 1, 3), (2 * MAX_BYTES, 1)])
def test_calls_overlap_within_both_bounds(size, taken):
    together, numbers = threading.Barrier(taken, timeout=60), itertools.count()

    def call(number):
        together.wait()
        return -number

    results = read_ahead(call, numbers, 6, size=lambda number: size)
    assert next(results) == 0 and next(numbers) == taken
    results.close()


@pytest.mark.parametrize("ahead", [1, 2, 9])
def test_errors_arrive_after_the_earlier_results(ahead):
    for items in ([1, 2, 0, 4], (1 // number for number in (1, 1, 0))):
        results = []
        with pytest.raises(ZeroDivisionError):
            results.extend(read_ahead(lambda number: 4 // number, items, ahead))
        assert len(results) == 2
