"""The settings and defaults of the methods whose code loads only when they are built."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from distopt.methods.base import MethodSettings
from distopt.rl.options import AgentOptions, BranchingOptions, Share, Updates
from distopt.surrogate.options import KernelName, SurrogateOptions

TurnName = Literal["exploit", "near", "far", "local"]


class ModelledSettings(MethodSettings, SurrogateOptions):
    @property
    def uses_surrogate(self) -> bool:
        return True


class AutoSettings(ModelledSettings):
    name: Literal["auto"]
    turns: Annotated[tuple[TurnName, ...], Field(min_length=1)] | None = None
    """The searches that share the designs. None chooses them by the kind of space."""


class BoSettings(ModelledSettings):
    name: Literal["bo-ei", "bo-logei"]
    kernel: KernelName = "matern"
    warp: bool = False
    refit_growth: float = Field(0.04, ge=0)
    raw_samples: int = Field(512, ge=1, le=100_000)
    """Random designs from which the best start L-BFGS-B."""
    restarts: PositiveInt = 10
    """Starts of L-BFGS-B; one is next to the best design."""
    steps: PositiveInt = 20
    """Most iterations of L-BFGS-B."""


class DqnSettings(ModelledSettings, BranchingOptions):
    name: str = "dqn"
    start: Literal["fixed", "random", "best"] = "best"
    """Where episodes start: three tenths up every variable, anywhere, or at the best design."""
    roaming: Share = 0.0
    """With start "best", the share of episodes that start from a random design instead."""
    episodes: int = Field(8, ge=1, le=1_000_000)
    """Training episodes a round."""
    updates: Updates = 96
    """Adam steps a round, or "per-step" for one for each step of those episodes."""
    passes: PositiveInt = 4
    """Parts into which a round's episodes and updates are divided."""
    lag: int = Field(2, ge=0, le=64)
    """Passes by which the rollouts' weights trail the learner's, so that both can run at once."""
    head_start: PositiveInt = 2
    """How many times over the first round trains. A campaign's every round is a first one."""
    chunk: PositiveInt = 2
    """Episodes that a rollout worker plays at once."""
    proposals: int = Field(128, ge=1, le=100_000)
    """Episodes played to find the next designs."""
    proposal_epsilon: tuple[Share, Share] = (0.0, 0.0)
    """Their range of chances of a random level at a step."""
    temperature: tuple[PositiveFloat, PositiveFloat] | None = (0.1, 1.0)
    """Their range of temperatures, for a softmax over the actions. None: take the best."""
    screen: bool = True
    """Take the proposals with the greatest log EI rather than the first new ones."""

    @property
    def uses_team(self) -> bool:
        return True


class OnlineSettings(MethodSettings, AgentOptions):
    name: Literal["dqn-online"]
    updates: Updates = 1
    """Adam steps an evaluation, or "per-step" for one for each of its decisions."""

    @property
    def uses_team(self) -> bool:
        return True


PAPER_DQN = {
    "kernel": "isotropic",
    "warp": False,
    "refit_growth": 0.04,
    "branches": 1,
    "lag": 0,
    "start": "fixed",
    "roaming": 0.25,
    "knots": 16,
    "hidden": (64, 32),
    "step_bias": False,
    "actions": 1001,
    "refine": False,
    "learning_rate": 5e-4,
    "clip": 1.0,
    "warmup": 500,
    "episodes": 200,
    "updates": 100,
    "passes": 4,
    "head_start": 1,
    "chunk": 50,
    "epsilon": (0.0, 0.95),
    "epsilon_decay": 0.99,
    "proposals": 32,
    "proposal_epsilon": (0.1, 0.1),
    "temperature": None,
    "screen": False,
}
LITERAL_DQN = {
    **PAPER_DQN,
    "refit_growth": 0.0,
    "updates": "per-step",
    "passes": 200,
    "target_every": 10,
}
PAPER_ONLINE = {
    "hidden": (256, 1024),
    "knots": 16,
    "step_bias": False,
    "refine": False,
    "learning_rate": 1e-3,
    "gamma": 0.8,
    "training_batch": 256,
    "target_every": 2,
    "warmup": 300,
    "epsilon": (0.1, 0.95),
    "epsilon_decay": 0.99,
}
