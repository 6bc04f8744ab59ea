"""How far a plan may go."""

from collections.abc import Callable
from dataclasses import dataclass

from .setting import Setting


def _none(setting: Setting) -> bool:
    return False


@dataclass(frozen=True)
class Scope:
    # Which of the settings that are not declared should go, unless their data would go too.
    prunes: Callable[[Setting], bool] = _none
    # Which are named for deletion, data and all.
    deletes: Callable[[Setting], bool] = _none
    rereads: bool = False  # each declared key is read from its file again
    resets: bool = False  # a left-out value returns to its default, instead of staying
    disturbs: bool = False  # connected hosts may lose what they use
    consent: str = "--prune"  # how the user allows that


ADDING = Scope()
PRUNING = Scope(prunes=lambda setting: True, resets=True, disturbs=True)
