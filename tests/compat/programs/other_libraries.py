"""What Python, NumPy, SciPy and PyYAML have dropped. It passes on Python 3.7 with NumPy 1.18 and SciPy 1.2 too."""

import collections
import fractions
import inspect
import random
import sys
import time

import numpy as np
import scipy.misc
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
