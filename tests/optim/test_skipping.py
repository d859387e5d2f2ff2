"""A Model that skips every update says so, however it is run."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.helpers.models import linear

BAD, GOOD = [np.nan, 1], [1, 1]
WAYS = {
    "function": lambda model, slopes: [model.train(slope) for slope in slopes],
    "session": lambda model, slopes: [model.sess.run(model.train_op, {model.slope: slope}) for slope in slopes],
    "repeat": lambda model, slopes: model.train.repeat(slopes),
}


@pytest.mark.filterwarnings("error:repeat runs call by call")
@pytest.mark.parametrize("train", WAYS.values(), ids=WAYS)
def test_fifty_in_a_row_raise_and_fewer_do_not(train):
    with linear({"optimizer": "sgd", "learning_rate": 0.5, "clip_norm": None}) as model:
        train(model, [BAD] * 49 + [GOOD])
        with pytest.raises(tf.errors.InvalidArgumentError, match="50 updates in a row have been skipped"):
            train(model, [BAD] * 50)
        assert model.skipped_updates == 99
        model.train(GOOD)
        assert model.sess.run(model.weight).tolist() == [0, 1]
