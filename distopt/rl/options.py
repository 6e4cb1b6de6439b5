"""The settings that the model-based and the on-the-fly agent share."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from distopt.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Updates = NonNegativeInt | Literal["per-step"]


class AgentOptions(Settings):
    hidden: tuple[Annotated[int, Field(gt=0, le=8192)], ...] = Field((64, 64), min_length=1)
    """Widths of the hidden layers."""
    step_bias: bool = True
    """Give each step its own bias on every action."""
    actions: int = Field(64, ge=2, le=4096)
    """A variable with at most this many levels has an output for each."""
    knots: int = Field(16, ge=2, le=4096)
    """A finer variable has this many outputs, and its levels interpolate between them."""
    refine: bool = True
    """Allow keeping a fine variable as it is, and explore by small steps half of the time."""
    learning_rate: float = Field(3e-3, gt=0)
    gamma: Share = 1.0
    training_batch: PositiveInt = 128
    target_every: PositiveInt = 1
    """Training passes between copies of the network to its target."""
    clip: float | None = Field(None, gt=0)
    """Bound on each entry of the gradient."""
    warmup: NonNegativeInt = 0
    """Random transitions that the replay starts from."""
    epsilon: tuple[Share, Share] = (0.02, 0.6)
    """The least and the greatest chance of a random action in training."""
    epsilon_decay: Share | None = None
    """Factor on ε from one episode to the next. None: spread ε evenly over each pass."""
