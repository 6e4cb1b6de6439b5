"""The levels that `when` and `Forbid` allow together."""

from collections.abc import Sequence

from distopt.space.conditions import Condition
from distopt.space.product import Product
from distopt.space.variables import Variable


class Logic:
    def __init__(
        self,
        variables: Sequence[Variable],
        excluded: Sequence[Condition],
        required: Sequence[Condition],
    ) -> None:
        self.excluded, self.required = excluded, required

    def product(self, variables: Sequence[Variable]) -> Product:
        return Product(variables)
