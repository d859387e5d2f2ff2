"""What PyYAML, h5py, SciPy's filters and pandas have dropped."""

import functools
import warnings
from typing import Any

import numpy as np


def mend_yaml(yaml: Any) -> None:
    """Let `load` be called without a loader. It gets `FullLoader`, as in PyYAML 5, which runs no code of the file's."""
    for name in "load", "load_all":
        setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _with_default_loader(load: Any, default: type) -> Any:
    return functools.wraps(load)(lambda stream, Loader=default: load(stream, Loader))


def mend_h5py(h5py: Any) -> None:
    h5py.Dataset.value = property(lambda dataset: dataset[()])


def mend_signal(signal: Any) -> None:
    """Let `lfilter` take an array of objects, as when an agent discounts one column of its rollout."""
    lfilter = signal.lfilter

    @functools.wraps(lfilter)
    def old(b: Any, a: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        x = np.asarray(x)
        if x.dtype == object:
            x = x.astype(float)
        return lfilter(b, a, x, *args, **kwargs)

    signal.lfilter = old


def mend_pandas(pandas: Any) -> None:
    def append_rows(frame: Any, other: Any, ignore_index: bool = False, sort: bool = False) -> Any:
        if isinstance(other, dict | pandas.Series):
            tables = [pandas.DataFrame([other])]
        elif isinstance(other, list) and all(isinstance(item, pandas.DataFrame) for item in other):
            tables = other
        else:
            tables = [pandas.DataFrame(other)]
        return pandas.concat([frame, *tables], ignore_index=ignore_index, sort=sort)

    def append_values(series: Any, to_append: Any, ignore_index: bool = False) -> Any:
        others = to_append if isinstance(to_append, list | tuple) else [to_append]
        return pandas.concat([series, *others], ignore_index=ignore_index)

    pandas.DataFrame.append = append_rows
    pandas.Series.append = append_values
    for table in pandas.DataFrame, pandas.Series:
        table.as_matrix = _as_matrix
        table.iteritems = table.items
        table.drop = _taking_axis(table.drop)
        table.fillna = _taking_method(table.fillna)
    pandas.read_csv = _taking_blanks(pandas.read_csv)
    pandas.read_table = _taking_blanks(pandas.read_table)
    # The extra holds pandas 2. From 3 on, `table["a"][0] = 1` changes only a copy, and merely warns.
    if not pandas.__version__.startswith("2."):
        warnings.simplefilter("error", pandas.errors.ChainedAssignmentError)


def _as_matrix(table: Any, columns: Any = None) -> np.ndarray:
    if columns is not None:
        table = table[columns]
    return table.to_numpy()


def _taking_axis(drop: Any) -> Any:
    return functools.wraps(drop)(lambda table, labels=None, axis=0, **kwargs: drop(table, labels, axis=axis, **kwargs))


def _taking_method(fill: Any) -> Any:
    @functools.wraps(fill)
    def old(table: Any, value: Any = None, method: str | None = None, **kwargs: Any) -> Any:
        if method is None:
            return fill(table, value, **kwargs)
        fills = {"ffill": table.ffill, "pad": table.ffill, "bfill": table.bfill, "backfill": table.bfill}
        return fills[method](**kwargs)

    return old


def _taking_blanks(read: Any) -> Any:
    @functools.wraps(read)
    def old(*args: Any, delim_whitespace: bool = False, **kwargs: Any) -> Any:
        if delim_whitespace:
            kwargs["sep"] = r"\s+"
        return read(*args, **kwargs)

    return old
