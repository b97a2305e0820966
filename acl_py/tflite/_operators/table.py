"""The table that the operators add themselves to."""

from ..._model.operators import Operators

OPERATORS = Operators()
operator = OPERATORS.register
