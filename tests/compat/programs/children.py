"""Starts Python again in both ways, and exits with the status in its last argument."""

import multiprocessing
import os
import sys


def report(how):
    import gym

    print(how, len(gym.make("CartPole-v1").reset()), sys.argv[1:], flush=True)


if __name__ == "__main__":
    if "AGAIN" in os.environ:
        report("executed")
        sys.exit(int(sys.argv[-1]))
    child = multiprocessing.get_context("spawn").Process(target=report, args=["spawned"])
    child.start()
    child.join()
    os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "AGAIN": "1"})
