"""Keyboard interrupts and progress bars during long calls."""

import pytest

import weuclid as we
from tests.helpers.assertions import assert_same
from tests.helpers.processes import run_python_code


@pytest.mark.parametrize(
    "call",
    [
        "we.cdist(wide, wide[::-1])",
        "we.pdist(wide)",
        "we.nearest(tall)",
        "we.within(tall, radius=2)",
    ],
)
def test_keyboard_interrupt_stops_the_call(call):
    """Uninterrupted, each call would exceed the 10 s limit many times over."""
    code = f"""
        import signal, threading, time
        import numpy as np, weuclid as we
        from numpy.lib.stride_tricks import sliding_window_view

        signal.signal(signal.SIGINT, signal.default_int_handler)
        noise = np.random.default_rng(0).random(400_000)
        wide = sliding_window_view(noise, 200_000)[:4000]
        tall = sliding_window_view(noise, 64)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        start = time.monotonic()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.monotonic() - start < 10)
        print(we.cdist(np.zeros((500, 4)), np.ones((500, 4))).mean())
    """
    assert run_python_code(code, WEUCLID_NUM_THREADS="2") == ["True", "2.0"]


@pytest.mark.parametrize(
    "call",
    [
        lambda X, **options: we.cdist(X, X, **options),
        lambda X, **options: we.pdist(X, **options),
        lambda X, **options: we.nearest(X, **options).indices,
        lambda X, **options: we.farthest(X, **options).indices,
        lambda X, **options: we.within(X, radius=0.3, **options).indices,
        lambda X, **options: we.KMeans(random_state=0, **options).fit_predict(X),
    ],
    ids=["cdist", "pdist", "nearest", "farthest", "within", "KMeans"],
)
def test_progress(rng, capsys, call):
    pytest.importorskip("tqdm")
    pytest.importorskip("sklearn")
    X = rng.random((600, 5))
    expected = call(X)
    assert capsys.readouterr() == ("", "")
    assert_same(call(X, progress=True), expected)
    assert capsys.readouterr().err.strip()
