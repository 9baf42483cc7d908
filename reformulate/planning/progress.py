"""Shows how far a solve has got."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A solve shows nothing for this many seconds, and then its line is redrawn this often.
DELAY = 2.0
REDRAW = 0.5


@contextmanager
def progress(verbose: bool) -> Iterator[Callable[[str], None] | None]:
    """Where to report: every line is printed, or the latest is kept in view, or nobody is looking."""
    if verbose:
        yield print
    elif _is_watched():
        with _status_line() as show:
            yield show
    else:
        yield None


def _is_watched() -> bool:
    is_notebook = "ipykernel" in sys.modules
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return (is_notebook or is_terminal) and threading.current_thread() is threading.main_thread()


@contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """A thread draws it, since a solver can keep this one busy for minutes."""
    latest = "reading the problem"
    is_done = threading.Event()

    def show(line: str) -> None:
        nonlocal latest
        latest = line

    def draw() -> None:
        if is_done.wait(DELAY):
            return
        from tqdm import tqdm

        with tqdm(desc=latest, bar_format="{desc}", leave=False, dynamic_ncols=True) as line:
            while not is_done.wait(REDRAW):
                line.set_description_str(f"{DELAY + line.format_dict['elapsed']:.0f} s, {latest}")

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        yield show
    finally:
        is_done.set()
        drawer.join()
