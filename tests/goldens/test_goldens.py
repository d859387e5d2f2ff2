"""`programs.py` was run on TensorFlow 1.15.5, which wrote each folder's checkpoint and expected values."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.goldens.programs import PROGRAMS
from tests.helpers.models import folders

HERE = Path(__file__).parent
RECORDED = sorted(path.parent.name for path in HERE.glob("*/expected.json"))


def feeds(model, seed):
    random = np.random.RandomState(seed)
    inputs = [placeholder for _, placeholder in sorted(model.inputs.items())]
    return {x: random.randn(*(size or 4 for size in x.shape.as_list())) for x in inputs} | model.constants


def written_tags(model, folder):
    stats = model.args["env_stats"]
    model.record_stats(worker_no=stats["times"] - 1, **dict.fromkeys(stats["stats"], 1.0))
    model.writer.add_summary(model.sess.run(model.graph_summary, feeds(model, 100)), 1)
    model.writer.flush()
    events = (event for path in folder.glob("*tfevents*") for event in tf.train.summary_iterator(str(path)))
    return {value.tag for event in events for value in event.summary.value}


@pytest.mark.parametrize("name", RECORDED)
def test_an_old_checkpoint_restores_and_trains_on_to_the_same_weights(name, tmp_path):
    program, expected = PROGRAMS[name], json.loads((HERE / name / "expected.json").read_text())
    logs = dict.fromkeys(["log_tensorboard", "log_params", "log_stats"], "env_stats" in program.settings)
    with program("Agent", copy.deepcopy(program.settings) | folders(tmp_path), save=True, **logs) as model:
        assert model.restore(HERE / name)
        found = {f"output {key}": value for key, value in model.sess.run(model.outputs, feeds(model, 100)).items()}
        for seed in range(10, 15):
            for op in model.train_op or []:
                model.sess.run(op, feeds(model, seed))
        if logs["log_stats"]:
            assert written_tags(model, tmp_path / "run") >= set(expected["tags"])
        variables = {variable.op.name: variable for variable in model.global_variables}
        found |= {f"variable {key}": value for key, value in model.sess.run(variables).items()}
    assert {key: [v.dtype.base_dtype.name, v.shape.as_list()] for key, v in variables.items()} == expected["variables"]
    for key, value in np.load(HERE / name / "expected.npz").items():
        np.testing.assert_allclose(found[key], value, rtol=2e-3, atol=2e-4, err_msg=key)
