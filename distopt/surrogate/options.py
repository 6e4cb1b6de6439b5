"""The surrogate's settings, which every model-based method shares."""

from typing import Literal

from pydantic import Field, field_validator

from distopt.settings import Settings

KernelName = Literal["isotropic", "matern", "structured", "adaptive"]


class SurrogateOptions(Settings):
    surrogate: str = "gp"
    """The model: "gp" is the built-in Gaussian process, "botorch" a stock
    `SingleTaskGP`, and "module:function" the BoTorch model that a function builds."""
    kernel: KernelName = "adaptive"
    """Matérn 5/2 with one length scale, or with one a variable. "structured" adds one-variable
    effects and a quadratic trend. "adaptive" also averages over its hyperparameters while the
    results are few."""
    warp: bool = True
    """Learn the scale of the results: a power of the objective, or logarithms."""
    refit_growth: float = Field(0.15, ge=0)
    """Refit the hyperparameters once this share of the results is new; 0: every round."""

    @field_validator("surrogate")
    @classmethod
    def _names_a_model(cls, name: str) -> str:
        module, _, function = name.rpartition(":")
        if name not in ("gp", "botorch") and not (module and function):
            raise ValueError(f'give "gp", "botorch" or "module:function"; found {name!r}')
        return name
