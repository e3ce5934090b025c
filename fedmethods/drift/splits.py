"""Which of a site's rows validate, and which window of time each of the others falls in."""

import numpy as np

from fedmethods.arrays import Bools, Floats, Ints

# Fewer rows than this say nothing about a class's link to the features in one window.
MIN_WINDOW_ROWS = 10


def validation_rows(
    labels: Ints, times: Floats | None, count: int, rng: np.random.Generator
) -> Bools:
    """Mark the latest `count` rows.

    Rows that tie in time, as all do without `times`, are drawn at random in proportion to their
    classes. So a file that is sorted by class does not lose its last class to validation.
    """
    shuffled = rng.permutation(len(labels))
    place_in_class = np.empty(len(labels))
    for label in np.unique(labels):
        members = shuffled[labels[shuffled] == label]
        place_in_class[members] = (np.arange(len(members)) + 0.5) / len(members)
    order = np.lexsort((place_in_class, np.zeros(len(labels)) if times is None else times))
    held_out = np.zeros(len(labels), dtype=np.bool_)
    held_out[order[-count:]] = True
    return held_out


def cut_windows(times: Floats, windows: int) -> Ints:
    """Number each row's window, oldest first: at most `windows`, with about equal row counts.

    Rows with the same time stay together, and a few distinct times each get their own window.

    Examples
    --------
    >>> cut_windows(np.array([5.0, 1.0, 2.0, 2.0, 9.0, 7.0]), windows=2)
    array([1, 0, 0, 0, 1, 1])
    """
    distinct, index, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) <= windows:
        return index
    middle_rank = (np.cumsum(counts) - counts / 2) / len(times)
    return np.unique((middle_rank * windows).astype(np.int64), return_inverse=True)[1][index]


def choose_windows(labels: Ints, times: Floats | None, windows: int, min_cell: int) -> Ints:
    """Cut as many windows, up to `windows`, as the site's rows can fill.

    A (window, class) cell of fewer than `min_cell` rows may not be released. Thin windows would
    hide a rare class altogether, so windows are widened until at least half of the rows outside
    the commonest class lie in cells that may.
    """
    if times is not None:
        classes = np.bincount(labels)
        minority = np.arange(len(classes)) != classes.argmax()
        for count in range(min(windows, len(labels) // MIN_WINDOW_ROWS), 1, -1):
            window = cut_windows(times, count)
            cells = np.zeros((count, len(classes)), dtype=np.int64)
            np.add.at(cells, (window, labels), 1)
            rare = cells[:, minority]
            if 2 * rare[rare >= min_cell].sum() >= rare.sum():
                return window
    return np.zeros(len(labels), dtype=np.int64)
