"""PPO learns CartPole on two Ray nodes of this machine, and loses the second a third of the way through."""

import sys
import tempfile
import warnings
from collections.abc import Mapping

from ray.cluster_utils import Cluster

import basic_model
from basic_model.cluster.session import on_loopback

LOSE_AT = 33_000


def main() -> None:
    with on_loopback(), tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        try:
            nodes = [cluster.add_node(num_cpus=1)]

            def lose_node(row: Mapping[str, float]) -> None:
                if nodes and row["step"] >= LOSE_AT:
                    cluster.remove_node(nodes.pop(), allow_graceful=False)

            overrides = ["train.workers=2", "env.n_envs=4"]
            basic_model.train("ppo_cartpole", overrides, run_dir=folder, hook=lose_node, address=cluster.address)
        finally:
            cluster.shutdown()
        score = basic_model.evaluate(folder, episodes=100).mean_return
    losses = [str(item.message) for item in caught if "was lost" in str(item.message)]
    print(*losses, f"Return over 100 episodes: {score:.1f}", sep="\n")
    sys.exit(0 if losses and score >= 495 else "It should have lost a worker, and reached 495.")


if __name__ == "__main__":
    main()
