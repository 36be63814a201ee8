"""Progress bars."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from weuclid._typing import ProgressCallback

NO_PROGRESS_BAR = nullcontext()


def create_progress_bar(show: bool, title: str) -> AbstractContextManager[ProgressCallback]:
    """Return a context manager whose value is a callback for the completed fraction, or None."""
    return create_tqdm_bar(title) if show else NO_PROGRESS_BAR


@contextmanager
def create_tqdm_bar(title: str) -> Iterator[ProgressCallback]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error

    with tqdm(total=100, desc=title, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:

        def update_bar(fraction: float) -> None:
            bar.update(int(100 * fraction) - bar.n)

        yield update_bar
        update_bar(1)
