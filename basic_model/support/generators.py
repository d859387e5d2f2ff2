"""The state of a random generator, whichever kind it is."""

import random
from typing import Any

import numpy as np

RandomGenerator = np.random.Generator | np.random.RandomState | random.Random


def generator_state(generator: RandomGenerator) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state(legacy=False)


def set_generator_state(generator: RandomGenerator, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)
