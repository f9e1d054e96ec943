"""Which columns of a table hold its labels, and which are no features."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtorch_perceptron.data.columns import is_index_name, is_label_name, name_key, words
from qtorch_perceptron.data.readers.grid import Grid
from qtorch_perceptron.data.records import Column
from qtorch_perceptron.data.splits import listed

_SAMPLE_ROWS = 2000
# In fewer rows, a column may be sorted or follow the label by chance.
_TELLING_ROWS = 20
# In fewer still, a feature may well go 1, 2, 3, and any whole numbers look like classes.
_HINTING_ROWS = 8
_MANY_CLASSES = 20
_PIXEL_TABLE_WIDTH = 16
_COUNTER_NAME = re.compile("no|nr|num|number|n|row|sample|record|case|subject|patient|serial")


class Roles:
    """Judges columns by their names and by a sample of rows, and confirms on all rows."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.names = grid.names or [""] * grid.frame.shape[1]
        rng, count = np.random.default_rng(0), len(grid.frame)
        self._rows = np.sort(rng.choice(count, min(count, _SAMPLE_ROWS), replace=False))
        self._sample = replace(grid, frame=grid.frame.take(self._rows))
        self._numbers = np.array([self._sample.numbers(c) for c in range(len(self.names))])
        self.is_text = np.isnan(self._numbers).mean(axis=1) > 0.5
        self.is_blank = grid.frame.isna().all().to_numpy()

    def chosen(self, option: str, wanted: Sequence[Column]) -> list[int]:
        """Resolve columns' names, or their positions counted from 0."""
        found, width = [], len(self.names)
        for one in wanted:
            matches = [c for c, name in enumerate(self.names) if name == str(one)] or [
                c for c, name in enumerate(self.names) if name_key(name) == name_key(str(one))
            ]
            if isinstance(one, int) and -width <= one < width:
                matches = [one % width]
            if len(matches) != 1:
                known = listed(self.grid.names) or f"{width}, with no names"
                raise ValueError(
                    f"{self.grid.path}: {option}={one!r} does not name one column. "
                    f"Its columns are {known}."
                )
            found += matches
        return found

    def is_index(self, column: int) -> bool:
        """Whether the column is blank, or names or counts the rows."""
        name, values = self.names[column], self._numbers[column]
        if is_label_name(name) or self.is_blank[column]:
            return not is_label_name(name)
        # Past the first column, a missing name alone does not make an index.
        if self.grid.names and (name or not column) and is_index_name(name):
            # A few repeating values under "species_id" or "site_id" may be classes or a feature.
            return len(words(name)) < 2 or not 1 < _distinct(values) <= min(
                _MANY_CLASSES, len(values) / 4
            )
        if self.is_text[column]:
            return not column and len(self._sample.texts(0)[1]) == len(values)
        if not self.names_rows(column):
            return False
        every = self.grid.numbers(column)
        if len(every) < _TELLING_ROWS:
            counts = not (column or name) and _counts_up(every)
        else:  # It may have been shuffled with the rows.
            counts = np.ptp(every) + 1 == len(every) == _distinct(every)
        return bool(counts or _COUNTER_NAME.fullmatch(" ".join(words(name))))

    def names_rows(self, column: int) -> bool:
        """Whether each row has a whole number of its own."""
        values = self._numbers[column]
        return 2 < len(values) == _distinct(values) and _are_whole(values)

    def may_be_index(self, column: int) -> bool:
        """Whether it could be a time, a group, or a counter with gaps or restarts."""
        values, name = self._numbers[column], self.names[column]
        if _distinct(values) < max(_TELLING_ROWS + 1, len(values) / 10):
            counts = len(values) >= _HINTING_ROWS and _counts_up(values)
            return counts or (bool(name) and is_index_name(name))
        steps = np.sign(np.diff(self.grid.numbers(column)[: 10 * _SAMPLE_ROWS]))
        is_dense = self.names_rows(column) and np.ptp(values) < 10 * len(self.grid.frame)
        is_sorted = min((steps > 0).sum(), (steps < 0).sum()) < np.count_nonzero(steps) / 20
        return bool(is_sorted or (not column and is_dense))

    def label(self, columns: list[int]) -> list[int]:
        """Find the label among `columns`. Several come back for a one-hot label."""
        keys = {name_key(self.names[column]): column for column in columns}
        y = [keys["y"]] if "y" in keys and "x" not in keys else []
        texts = [column for column in columns if self.is_text[column]]
        if named := [column for column in columns if is_label_name(self.names[column])]:
            candidates = named + [column for column in y if self._is_class_like(column)]
        elif texts or y:
            rivals = [] if y or columns[-1] in texts else self._class_like(columns)
            candidates = texts + y + [column for column in rivals if column == columns[-1]]
        else:
            candidates = self._class_like(columns)
            one_hot = self._one_hot_tail(columns)
            if one_hot and columns[0] not in candidates:
                return one_hot
            if not {columns[0], columns[-1]} & set(candidates):
                raise self._which_label(candidates)
            candidates += [c for c in (columns[0], columns[-1]) if self._has_rare_classes(c)]
        first, *others = dict.fromkeys(candidates)
        for other in others:
            # Copies of one another number their cells alike: in the order of appearance.
            is_copy = np.array_equal(self.grid.texts(other)[0], self.grid.texts(first)[0])
            if not (is_copy and (named or texts)):
                raise self._which_label([first, *others])
        return [first]

    def following(self, columns: list[int], classes: np.ndarray) -> tuple[list[int], list[int]]:
        """The label's copies, plain or one-hot, and other columns that follow from the class."""
        _, first, sampled = np.unique(classes[self._rows], return_index=True, return_inverse=True)
        if len(sampled) < max(_TELLING_ROWS, 4 * len(first)) or len(first) < 2:
            return [], []
        copies: list[int] = []
        others: list[int] = []
        count, marks = classes.max() + 1, {}
        for column in columns:
            values = self._numbers[column]
            if not self.is_text[column] and (values != values[first][sampled]).any():
                continue
            places, texts = self.grid.texts(column)
            of_class = np.zeros(count, int)
            of_class[classes] = places
            if len(texts) == 1 or (of_class[classes] != places).any():
                continue
            if len(texts) == count:
                copies.append(column)
            elif np.bincount(places).min() >= _TELLING_ROWS / 2:
                others.append(column)
            if len(texts) == 2 < count and (sizes := np.bincount(of_class)).min() == 1:
                marks[column] = of_class.tolist().index(sizes.argmin())
        if len(set(marks.values())) >= count - 1:
            copies += marks
        return copies, [column for column in others if column not in copies]

    def _which_label(self, candidates: list[int]) -> ValueError:
        either = " or ".join(map(self.grid.name, candidates[:8]))
        return ValueError(
            f"{self.grid.path}: the label column is unclear"
            f"{f', as it could be {either}' if either else ''}. Head it 'label', or set the label "
            "option (--data.label) to its name or position: 0 is the first, -1 the last."
        )

    def _is_class_like(self, column: int) -> bool:
        values = self._numbers[column]
        few = 2 <= (count := _distinct(values)) <= max(2, len(values) / 2)
        return few and (_are_whole(values) or count <= 5)

    def _has_rare_classes(self, column: int) -> bool:
        """Whether a short table may just have too few rows to repeat each class."""
        values = self._numbers[column]
        is_sparse = len(values) / 2 < _distinct(values) <= min(_MANY_CLASSES, len(values) - 1)
        return len(values) >= _HINTING_ROWS and is_sparse and _are_whole(values)

    def _class_like(self, columns: list[int]) -> list[int]:
        """The numeric columns that could hold classes: the two ends, or any with a name."""
        found = {c: _distinct(self._numbers[c]) for c in columns if self._is_class_like(c)}
        ends = [column for column in (columns[0], columns[-1]) if column in found]
        pixels = np.unique(self._numbers[columns[1:-1], :1000])
        is_coarse = len(pixels) <= 257 or len(found) > len(columns) / 2
        if len(columns) >= _PIXEL_TABLE_WIDTH and is_coarse:
            kept = [column for column in ends if not _is_pixel(self._numbers[column], pixels)]
            is_other_constant = any(_distinct(self._numbers[columns[n]]) == 1 for n in (0, -1))
            return ends if is_other_constant else kept
        most = max(_MANY_CLASSES, 5 * min(found.values(), default=0))
        named = [c for c in found if not re.search(r"^$|\d$", self.names[c]) and found[c] <= 10]
        named = [column for column in named if _are_whole(self._numbers[column])]
        return sorted(c for c in {*ends, *named} if found[c] <= most or ends == [c])

    def _one_hot_tail(self, columns: list[int]) -> list[int]:
        ones = np.zeros(len(self.grid.frame))
        for width, column in enumerate(columns[:0:-1][:100], start=1):
            ones += (values := self.grid.numbers(column))
            if not np.isin(values, (0, 1)).all() or ones.max() > 1:
                break
            if width >= 3 and ones.min() == 1:
                return columns[-width:]
        return []


def _distinct(values: np.ndarray) -> int:
    # A bad cell must not sway the choice of a column: it gets its own message afterwards.
    return len(np.unique(values[np.isfinite(values)]))


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round())[np.isfinite(values)].all())


def _counts_up(values: np.ndarray) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _is_pixel(values: np.ndarray, pixels: np.ndarray) -> bool:
    """A corner pixel takes the values of the other pixels, or is nearly always background."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_background = len(distinct) > 2 and counts.max() > 0.8 * counts.sum()
    return is_background or np.array_equal(distinct, pixels[np.isfinite(pixels)])
