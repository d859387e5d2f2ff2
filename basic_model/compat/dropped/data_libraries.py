"""What PyYAML, h5py and pandas have dropped."""

import functools
from typing import Any


def mend_yaml(yaml: Any) -> None:
    """`load` needed no loader. It gets the one that PyYAML 5 chose, which runs no code of the file's."""
    for name in "load", "load_all":
        setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _with_default_loader(load: Any, default: type) -> Any:
    return functools.wraps(load)(lambda stream, Loader=default: load(stream, Loader))


def mend_h5py(h5py: Any) -> None:
    h5py.Dataset.value = property(lambda dataset: dataset[()])


def mend_pandas(pandas: Any) -> None:
    def append_rows(frame: Any, other: Any, ignore_index: bool = False, sort: bool = False) -> Any:
        is_one_row = isinstance(other, dict | pandas.Series)
        rows = pandas.DataFrame([other] if is_one_row else other)
        return pandas.concat([frame, rows], ignore_index=ignore_index, sort=sort)

    pandas.DataFrame.append = append_rows
    pandas.DataFrame.as_matrix = lambda frame, columns=None: (frame if columns is None else frame[columns]).to_numpy()
    pandas.DataFrame.iteritems, pandas.Series.iteritems = pandas.DataFrame.items, pandas.Series.items
    pandas.Series.as_matrix = lambda series: series.to_numpy()
