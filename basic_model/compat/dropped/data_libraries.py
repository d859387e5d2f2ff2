"""What PyYAML, h5py, SciPy's filters and pandas have dropped."""

import functools
import warnings
from typing import Any

import numpy as np


def mend_yaml(yaml: Any) -> None:
    """`load` needed no loader. It gets the one that PyYAML 5 chose, which runs no code of the file's."""
    for name in "load", "load_all":
        setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _with_default_loader(load: Any, default: type) -> Any:
    return functools.wraps(load)(lambda stream, Loader=default: load(stream, Loader))


def mend_h5py(h5py: Any) -> None:
    h5py.Dataset.value = property(lambda dataset: dataset[()])


def mend_signal(signal: Any) -> None:
    """Agents discount a column of their rollout with `lfilter`, and a rollout is an array of objects."""
    lfilter = signal.lfilter

    @functools.wraps(lfilter)
    def old(b: Any, a: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return lfilter(b, a, x.astype(float) if (x := np.asarray(x)).dtype == object else x, *args, **kwargs)

    signal.lfilter = old


def mend_pandas(pandas: Any) -> None:
    def append_rows(frame: Any, other: Any, ignore_index: bool = False, sort: bool = False) -> Any:
        is_one_row = isinstance(other, dict | pandas.Series)
        rows = pandas.DataFrame([other] if is_one_row else other)
        return pandas.concat([frame, rows], ignore_index=ignore_index, sort=sort)

    pandas.DataFrame.append = append_rows
    pandas.DataFrame.as_matrix = lambda frame, columns=None: (frame if columns is None else frame[columns]).to_numpy()
    pandas.DataFrame.iteritems, pandas.Series.iteritems = pandas.DataFrame.items, pandas.Series.items
    pandas.Series.as_matrix = lambda series: series.to_numpy()
    pandas.Series.append = lambda series, others, ignore_index=False: pandas.concat(
        [series, *(others if isinstance(others, list | tuple) else [others])], ignore_index=ignore_index
    )
    for table in pandas.DataFrame, pandas.Series:
        table.drop, table.fillna = _taking_axis(table.drop), _taking_method(table.fillna)
    pandas.read_csv, pandas.read_table = _taking_blanks(pandas.read_csv), _taking_blanks(pandas.read_table)
    # The extra holds pandas 2. From 3 on, `table["a"][0] = 1` changes only a copy, and merely warns.
    if not pandas.__version__.startswith("2."):
        warnings.simplefilter("error", pandas.errors.ChainedAssignmentError)


def _taking_axis(drop: Any) -> Any:
    return functools.wraps(drop)(lambda table, labels=None, axis=0, **kwargs: drop(table, labels, axis=axis, **kwargs))


def _taking_method(fill: Any) -> Any:
    @functools.wraps(fill)
    def old(table: Any, value: Any = None, method: str | None = None, **kwargs: Any) -> Any:
        if method is None:
            return fill(table, value, **kwargs)
        return getattr(table, {"ffill": "ffill", "pad": "ffill", "bfill": "bfill", "backfill": "bfill"}[method])(
            **kwargs
        )

    return old


def _taking_blanks(read: Any) -> Any:
    @functools.wraps(read)
    def old(*args: Any, delim_whitespace: bool = False, **kwargs: Any) -> Any:
        return read(*args, **kwargs | {"sep": r"\s+"} if delim_whitespace else kwargs)

    return old
