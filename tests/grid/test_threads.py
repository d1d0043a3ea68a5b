import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gamkit.grid.threads import chunks, in_parallel, threads


@pytest.mark.parametrize("n_rows", [0, 1, 79_999, 80_000, 1_234_567])
def test_chunks_cover_the_rows_once(n_rows):
    parts = chunks(n_rows)
    assert [part.start for part in parts] == [0, *(part.stop for part in parts[:-1])]
    assert parts[-1].stop == n_rows


def test_results_keep_their_order_when_calls_nest():
    with threads(3):
        sums = in_parallel(lambda k: sum(in_parallel(abs, range(-k, 0))), range(50))
    assert sums == [k * (k + 1) // 2 for k in range(50)]


def test_an_error_in_any_thread_reaches_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        in_parallel(lambda k: 1 / k, range(-20, 20))


def test_blas_gets_its_threads_back():
    with threads():
        pass
    with threadpool_limits(2):
        before = threadpool_info()
        with threads(2):
            during = threadpool_info()
        assert threadpool_info() == before != during
