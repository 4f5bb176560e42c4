import threading
import time

import pytest
from threadpoolctl import threadpool_info

from evenmatch.workers import Workers


def test_a_job_keeps_one_blas_thread_to_its_end_when_another_fails():
    has_begun, seen = threading.Event(), []

    def work(job):
        if job == "fails":
            has_begun.wait()
            raise ZeroDivisionError
        has_begun.set()
        time.sleep(0.2)
        libraries = [one for one in threadpool_info() if "numpy" in one["filepath"]]
        seen.extend(one["num_threads"] for one in libraries)

    with pytest.raises(ZeroDivisionError):
        Workers(threads=2).run_here(work, ["fails", "runs on"])
    assert seen == [1]
