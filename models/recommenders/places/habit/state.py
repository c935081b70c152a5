"""A request's situation as one vector, on which the weights of both of `habit`'s heads depend.

Shapes: Q slots.
"""

import torch
from torch import Tensor, nn

from ....data import Ints
from .layers import GAIN, FastLinear

CONTEXT, STATE = 11, 32


class State(nn.Module):
    """With each item's `category`, first visits also depend on the kind of the last place.

    Returns do not: the user's own visits say more, and the categories' weights only overfit there.
    """

    def __init__(self, category: Ints | None) -> None:
        super().__init__()
        self.linear, self.kinds = FastLinear(CONTEXT, STATE, std=0.3), None
        if category is not None:
            self.category = nn.Buffer(torch.tensor(category), persistent=False)
            self.kinds = nn.Parameter(torch.zeros(int(category.max()) + 1, STATE))

    def forward(self, context: Tensor, last_item: Tensor) -> tuple[Tensor, Tensor]:
        """[Q, STATE] for returns and for first visits, from [Q, CONTEXT] and [Q]."""
        plain = with_kind = self.linear(context)
        if self.kinds is not None:
            with_kind = plain + GAIN * self.kinds.index_select(0, self.category[last_item])
        return plain.relu(), with_kind.relu()
