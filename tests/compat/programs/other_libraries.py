"""What Python and the scientific libraries have dropped. It passes on Python 3.7 with their versions of 2019 too."""

import collections
import fractions
import importlib
import inspect
import io
import random
import sys
import time

import imageio
import matplotlib
import numpy as np
import pandas as pd
import scipy.misc
import scipy.signal
import yaml
from scipy.misc import imread, imsave, logsumexp
from scipy.sparse.linalg.eigen.arpack import eigsh

assert isinstance({}, collections.Mapping)
assert fractions.gcd(4, 6) == 2
assert inspect.getargspec(lambda a, b=1, **c: 0) == (["a", "b"], None, "c", (1,))
assert time.clock() > 0
random.seed(np.int64(3))
assert random.sample({1}, 1) == [1]
assert yaml.load("a: [1]") == {"a": [1]}

ragged = np.array([(np.zeros(2), 1), (np.ones(2), 0)])
assert (ragged.shape, ragged.dtype) == ((2, 2), object)
assert np.vstack(row for row in ragged[:, 0]).sum() == 2
assert np.fromstring(np.arange(2, dtype=np.uint8).tostring(), np.uint8).tolist() == [0, 1]
assert (np.asscalar(np.ones(1)), np.product([2, 3]), np.arange(3).ptp(), np.cast["int"](2.5)) == (1, 6, 2, 2)

ramp = np.arange(12.0).reshape(3, 4)
assert scipy.misc.imresize(ramp, (2, 2)).tolist() == [[51, 88], [167, 204]]
assert scipy.misc.imresize(ramp, 200, "nearest").shape == (6, 8)
imsave(sys.argv[1] + "/ramp.png", np.dstack([ramp, ramp, 0 * ramp]))
assert imread(sys.argv[1] + "/ramp.png")[2, 3].tolist() == [255, 255, 0]
assert imread(sys.argv[1] + "/ramp.png", flatten=True).dtype == np.float32
assert np.isclose(logsumexp([0, 0]), np.log(2))

targets = [1.0, np.array([2.0])]
assert np.array(targets, "float32").tolist() == np.reshape(targets, (1, 2)).astype(float)[0].tolist() == [1, 2]
np.testing.assert_raises(ValueError, np.array, [np.ones(1), np.ones(2)], float)
assert np.isclose(eigsh(np.diag([1.0, 2.0, 3.0]), 1)[0], 3)

rollout = [(np.zeros(2), 1, 1.0), (np.ones(2), 0, 2.0)]
assert np.vstack(rollout).shape == np.stack(rollout).shape == (2, 3)
assert [len(part) for part in np.array_split(rollout, 2)] == [1, 1]
assert scipy.signal.lfilter([1], [1, -0.5], np.array(rollout)[::-1, 2], axis=0)[::-1].tolist() == [2, 2]
assert np.array([-1, 256], dtype=np.uint8, ndmin=2).tolist() == [[255, 0]]
np.testing.assert_raises(OverflowError, np.array, [1, np.inf], int)
assert str([np.float64(1.5), np.int64(2)]) == "[1.5, 2]"

matplotlib.use("Agg", warn=False)
plt = importlib.import_module("matplotlib.pyplot")
plt.style.use("seaborn-darkgrid")
assert plt.hist([0, 1, 1, 4], 2, normed=True)[0].tolist() == [0.375, 0.125]
figure = plt.figure(figsize=(2, 1), dpi=10, facecolor="red")
figure.canvas.set_window_title("Returns")
figure.canvas.draw()
assert figure.canvas.tostring_rgb() == bytes([255, 0, 0]) * 200
importlib.import_module("mpl_toolkits.mplot3d")
assert figure.gca(projection="3d").name == "3d"
assert len({plt.gca(projection="3d"), plt.gca()}) == 1
for scale in 1, 100:
    imageio.imwrite(sys.argv[1] + "/floats.png", scale * np.array([[0, 0.2], [0.6, 1]])[..., None])
    assert imread(sys.argv[1] + "/floats.png").tolist() == [[0, 51], [153, 255]]

table = pd.read_csv(io.StringIO("a  b\n1 2\nnan 3"), delim_whitespace=True)
assert table.fillna(method="pad").drop("b", 1).values.tolist() == [[1], [1]]
assert table.a.fillna(0).append(table.b, ignore_index=True).tolist() == [1, 0, 2, 3]
assert table.append([table, table[:1]]).b.tolist() == [2, 3, 2, 3, 2]
table = pd.DataFrame({"text": [""], "count": [1]})
table.loc[0, "text"] = table.loc[0, "count"] = 0.5
assert table.values.tolist() == [[0.5, 0.5]]
table = pd.DataFrame(np.zeros((2, 2)), columns=["left", "right"])
table["left"][0] = 1
table.loc[1]["right"] += 2
assert table.values.tolist() == [[1, 0], [0, 2]]
