"""SASRec (Kang and McAuley, ICDM 2018), with pre-norm blocks."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from ...core import Span, bounded
from ...data import Batch, Catalogue
from ...kernels import Dropout, Trimmed
from ...scoring import DotScorer
from ..base import Model, Network, NetworkConfig, SelfAttention, embedding, require_heads

# The settings with which the sampler `familiar` gives a softmax over uniform negatives alone.
SAMPLED_SOFTMAX = {"nearby": 0, "log_q": True}


@dataclass(frozen=True, kw_only=True)
class SASRecConfig(NetworkConfig):
    """A causal Transformer over the user's items, scored against its own item table."""

    name = "sasrec"
    search_space = {"width": [32, 64, 128], "blocks": [1, 2, 3], "dropout": Span(0.1, 0.6)}

    width: int = bounded(64, 1, 4096)
    blocks: int = bounded(2, 1, 64)
    heads: int = bounded(2, 1)
    feed_forward: int = bounded(128, 1, 16_384)
    dropout: float = bounded(0.3, 0, 0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_heads(self.width, self.heads)

    def build(self, catalogue: Catalogue) -> Model:
        return SASRec(self, catalogue)


Block = Callable[[SASRecConfig], nn.Module]


class SASRec(Network):
    def __init__(
        self, config: SASRecConfig, catalogue: Catalogue, block: Block | None = None
    ) -> None:
        super().__init__(config, catalogue)
        self.items = embedding(catalogue.items, config.width)
        self.positions = embedding(config.window, config.width)
        self.layers = transformer(config, block)

    def forward(self, batch: Batch) -> DotScorer:
        return DotScorer(self.states(batch.item, batch.mask), self.items.weight)

    def states(self, items: Tensor, real: Tensor | None = None) -> Tensor:
        """The state after each of `items`, from [windows, length] to [windows, length, width].

        `real` is false for padding, where the states then mean nothing.
        """
        inputs = self.items(items) + self.positions.weight[: items.shape[1]]
        states: Tensor = self.layers(inputs, real)
        return states


def transformer(config: SASRecConfig, block: Block | None = None) -> nn.Module:
    """The causal layers that turn a window's embeddings into its states."""
    return _Transformer(
        nn.LayerNorm(config.width),
        Dropout(config.dropout),
        *((block or _Block)(config) for _ in range(config.blocks)),
        nn.LayerNorm(config.width),
    )


class _Transformer(nn.Sequential):
    def forward(self, input: Tensor, real: Tensor | None = None) -> Tensor:
        """Given which slots are `real`, training on a CPU skips most of the padding."""
        norm, dropout, *blocks, last_norm = self
        trimmed = Trimmed.of(real) if self.training and real is not None else None
        x = dropout(norm(trimmed.cut(input) if trimmed else input))
        for block in blocks:
            x = block(x, trimmed)
        states: Tensor = last_norm(x)
        return trimmed.padded(states, *input.shape[:2]) if trimmed else states


class _Block(nn.Module):
    def __init__(self, config: SASRecConfig) -> None:
        super().__init__()
        self.attend = nn.Sequential(
            nn.LayerNorm(config.width),
            SelfAttention(config.width, config.heads),
            Dropout(config.dropout),
        )
        self.transform = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.feed_forward),
            nn.ReLU(),
            nn.Linear(config.feed_forward, config.width),
            Dropout(config.dropout),
        )

    def forward(self, x: Tensor, trimmed: Trimmed | None = None) -> Tensor:
        norm, attention, dropout = self.attend
        x = x + dropout(attention(norm(x), trimmed=trimmed))
        out: Tensor = x + self.transform(x)
        return out
