"""The rules by which an agent's graph is built. They come from its blueprint, and stay with the graph."""

import warnings
from dataclasses import dataclass

from basic_model.graph.scopes import outer_graph
from basic_model.support.errors import InputError

_RULES = ("basic_model", "build_rules")


@dataclass
class BuildRules:
    """How strictly a graph is built. A new agent has the defaults, and a stored one those it was trained with.

    Attributes:
        shares_variables: Whether the calls of a Network share all variables, and not only those of `tf.get_variable`.
        is_checked: Whether a graph that can't learn rightly is refused. Without it, rollouts also don't call an
            agent's own `act`, and a recurrent state follows the sampled action.
        has_shared: Whether `shares_variables` has made a difference so far.
    """

    shares_variables: bool = True
    is_checked: bool = True
    has_shared: bool = False


def build_by(rules: BuildRules) -> None:
    """Have the current graph follow these rules from here on."""
    outer_graph().add_to_collection(_RULES, rules)


def current_rules() -> BuildRules:
    given = outer_graph().get_collection(_RULES)
    if not given:
        return BuildRules()
    return given[-1]


def refuse_fault(problem: str) -> None:
    """Refuse the graph that is being built, unless it is that of a run which was trained with this fault."""
    if current_rules().is_checked:
        raise InputError(problem)
    warnings.warn(f"This run is opened as it was trained, but a new one would be refused. {problem}", stacklevel=2)
