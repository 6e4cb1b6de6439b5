"""The settings of the agents."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from distopt.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Updates = NonNegativeInt | Literal["per-step"]


class AgentOptions(Settings):
    """What the model-based and the on-the-fly agent share."""

    hidden: tuple[Annotated[int, Field(gt=0, le=8192)], ...] = Field((32,), min_length=1)
    """Widths of the hidden layers."""
    step_bias: bool = True
    """Give each step its own bias on every action."""
    actions: int = Field(64, ge=2, le=4096)
    """A number with at most this many levels has an output for each, as a choice of labels has."""
    knots: int = Field(24, ge=2, le=4096)
    """A finer variable has this many outputs, spread evenly over its levels."""
    refine: bool = True
    """Add actions that are relative to the design as it is."""
    learning_rate: float = Field(3e-3, gt=0)
    gamma: Share = 1.0
    training_batch: PositiveInt = 128
    target_every: PositiveInt = 1
    """Training passes between copies of the network to its target."""
    clip: float | None = Field(None, gt=0)
    """Bound on each entry of the gradient."""
    warmup: NonNegativeInt = 0
    """Random transitions that the replay starts from."""
    epsilon: tuple[Share, Share] = (0.0, 0.05)
    """The least and the greatest chance of a random action in training."""
    epsilon_decay: Share | None = None
    """Factor on ε from one episode to the next. None: spread ε evenly over each pass."""


class BranchingOptions(AgentOptions):
    """What an agent adds that can try several actions from one state, as a surrogate allows."""

    branches: int = Field(128, ge=1, le=4096)
    """Most actions tried from a state in training. With 1, the agent is a plain double DQN."""
    td_lambda: Share = 0.9
    """With several branches, the λ of the returns from which a state's value is learned."""
