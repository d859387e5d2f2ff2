"""A policy on a device: ONNX Runtime and LiteRT act without TensorFlow. It needs the extras `onnx` and `litert`."""

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import basic_model


def main() -> dict[str, float]:
    run_dir = basic_model.train("ppo_pendulum", ["env.normalize=true", "train.steps=4096"]).run_dir
    observations = np.random.default_rng(0).uniform(-1, 1, (100, 3)).astype(np.float32)
    with basic_model.load_policy(run_dir) as policy:
        expected = policy.act(observations)

    # All that the device needs is one of these two.
    session = onnxruntime.InferenceSession(basic_model.export(run_dir, run_dir / "policy.onnx"))
    from_onnx = session.run(["action"], {"observation": observations})[0]
    interpreter = Interpreter(str(basic_model.export(run_dir, run_dir / "policy.tflite")))
    from_litert = interpreter.get_signature_runner()(observation=observations)["action"]
    return {
        "largest difference of ONNX Runtime": float(np.abs(from_onnx - expected).max()),
        "largest difference of LiteRT": float(np.abs(from_litert - expected).max()),
    }


if __name__ == "__main__":
    print(main())
