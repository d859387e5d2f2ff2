"""The namespace against recordings from TensorFlow 1.15.5."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.marks import long_for
from tests.helpers.runs import command

PROGRAMS = Path(__file__).with_name("programs")
RECORDED = json.loads((PROGRAMS / "recorded.json").read_text())
# Recurrent graphs are slow to build, so a few stand for the rest.
RECURRENT = {case for case in RECORDED if re.search("(?i)rnn|lstm|gru|cell|wrapper|attention|beam|bidirectional", case)}
LONG = RECURRENT - {
    "rnn cells",
    "rnn wrappers",
    "keras LSTM",
    "LSTMBlockCell",
    "Luong attention, greedy",
    "beam search to 4",
    "embedding_tied_rnn_seq2seq",
}

pytestmark = pytest.mark.xdist_group("recorded")


@pytest.fixture(scope="module")
def ours(request, tmp_path_factory):
    """What one process computes for all the cases that are selected."""
    cases = [item.callspec.params["case"] for item in request.session.items if item.path == request.path]
    path = tmp_path_factory.mktemp("recorded") / "ours.json"
    done = command("run", PROGRAMS / "record.py", path, *cases)
    assert done.returncode == 0, done.stderr
    return json.loads(path.read_text())


@pytest.mark.parametrize("case", long_for(RECORDED, *LONG))
def test_names_and_values_match(case, ours):
    found, expected = ours[case], RECORDED[case]
    if "approximately" in expected:
        np.testing.assert_allclose(found["approximately"], expected["approximately"], rtol=0.005)
        return
    assert (found["shape"], found["names"]) == (expected["shape"], expected["names"])
    if not re.search("concat|strided_slice", expected["output"]):  # of the recording program, or inside a Keras RNN
        assert found["output"] == expected["output"]
    assert found["values"].keys() == expected["values"].keys()
    for name, values in expected["values"].items():
        np.testing.assert_allclose(found["values"][name], values, rtol=1e-3, atol=2e-5, err_msg=name)
