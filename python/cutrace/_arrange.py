"""Puts a view in the order of time, and each of its dictionaries in the order of the alphabet."""

from __future__ import annotations

import pyarrow
from pyarrow import compute


def _with_sorted_dictionary(column: pyarrow.ChunkedArray) -> pyarrow.DictionaryArray:
    """pandas sorts a category by its place in the dictionary."""
    whole = column.unify_dictionaries().combine_chunks()
    order = compute.sort_indices(whole.dictionary)
    places = compute.sort_indices(order).cast(pyarrow.int32())
    return pyarrow.DictionaryArray.from_arrays(places.take(whole.indices), whole.dictionary.take(order), safe=False)


def arranged(columns: dict[str, pyarrow.ChunkedArray]) -> pyarrow.Table:
    """It replaces one column at a time, so that the table is never in memory twice."""
    starts = columns["start_ns"]
    is_in_order = len(starts) < 2 or compute.all(compute.less_equal(starts[:-1], starts[1:])).as_py()
    order = None if is_in_order else compute.sort_indices(starts)
    for name, column in columns.items():
        if pyarrow.types.is_dictionary(column.type):
            column = _with_sorted_dictionary(column)
        columns[name] = column if order is None else column.take(order)
    return pyarrow.table(columns)
