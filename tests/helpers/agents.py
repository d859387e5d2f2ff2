import random
from collections import deque
from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model import Callback, train
from basic_model.rl import Agent, AgentSettings, Policy
from utility.stateful import Stateful
from utility.tf_utils import get_norm


class Recorder(Agent):
    """Learns nothing, and keeps its batches. Its recurrent state counts the steps of the episode."""

    batches = []

    @dataclass
    class Settings:
        n_steps: int = 15

    def _build_graph(self):
        observation, state = self.observation_input(), tf.placeholder(tf.float32, [None, 1])
        distribution = self.action_distribution(self.body(observation))
        action = distribution.sample()
        extras = {"logp": distribution.logp(action)}
        self.policy = Policy(observation, action, distribution.mode(), extras, state, state + 1)

    def learn(self, batch):
        Recorder.batches.append(batch)


@Stateful.infer_class_state
class Quick(Agent):
    """Needs no compiling, and depends on every kind of state that a run has."""

    @dataclass(kw_only=True)
    class Settings(AgentSettings):
        n_steps: int = 16
        learning_rate: float = 0.01
        lr_decay: str = "linear"
        saves_itself: bool = False

    settings: Settings
    recent: deque

    def _build_graph(self):
        self.recent = deque([0.0], maxlen=5)
        observation = self.observation_input()
        distribution = self.action_distribution(tf.tanh(self.noisy(self.sndense(self.body(observation), 8), 8)))
        self.policy = Policy(observation, distribution.sample(), distribution.mode())
        action, weight = self.action_input(), tf.placeholder(tf.float32, [None])
        loss = tf.reduce_mean(distribution.neglogp(action)[:, 0] * weight)
        self.update = self.function([observation, action, weight], loss, [self._optimization_op(loss)[-1]])

    def learn(self, batch):
        jitter = 0.01 * (self.rng.random() + np.random.rand() + random.random())
        weight = batch.flat(batch.reward) - np.mean(self.recent) + jitter
        self.recent.append(np.nan_to_num(batch.reward).mean())
        if self.settings.saves_itself:
            self.save()
        return {"loss": self.update(batch.flat(batch.observation), batch.flat(batch.action), weight)}


def narrow_network(agent, x):
    return agent.dense_norm_activation(x, 5, norm=get_norm("batch"), name="narrow")


def batches_of(config, folder):
    """What `Recorder` is given in that run."""
    Recorder.batches = []
    train(config, run_dir=folder)
    return Recorder.batches


@Stateful.infer_class_state
class Gusts(Callback, Stateful):
    count: int = 0

    def __init__(self, first=1.0):
        self.first = first

    def on_start(self, run):
        if not run.step:
            run.call_envs("set_wind", self.first, scale=-1)

    def on_batch(self, run, batch):
        self.count += 1
        run.log("gusts", self.count)
        run.log("wind", np.mean(run.call_envs("gust")))
