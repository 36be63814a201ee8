"""The thread pool's record of parallel regions."""

import time

import numpy as np

import weuclid
from weuclid._runtime.weuclid_pool import start_profile, stop_profile


def test_profile_records_only_the_jobs_between_start_and_stop():
    data = np.random.default_rng(0).normal(size=(20_000, 8))
    weuclid.distance_to(data, data[0])
    start_profile()
    start_time = time.perf_counter()
    weuclid.distance_to(data, data[0])
    elapsed = time.perf_counter() - start_time
    records = stop_profile()
    assert 0 < sum(seconds for seconds, _ in records) <= elapsed
    assert max(task_count for _, task_count in records) > 1
    weuclid.distance_to(data, data[0])
    assert stop_profile() == []
