"""The surrogate's settings, which every model-based method shares."""

from typing import Literal

from pydantic import Field

from distopt.settings import Settings

KernelName = Literal["isotropic", "matern", "structured", "adaptive"]


class SurrogateOptions(Settings):
    kernel: KernelName = "adaptive"
    """Matérn 5/2 with one length scale, or with one a variable. "structured" adds one-variable
    effects and a quadratic trend, and "adaptive" also learns the directions that matter."""
    warp: bool = True
    """Learn a power transform of the objective along with the kernel."""
    refit_growth: float = Field(0.15, ge=0)
    """Refit the hyperparameters once the data has grown by this share; 0: every round."""
