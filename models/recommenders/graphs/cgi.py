"""CGI: graph structure learning via an information bottleneck (Wei et al., NeurIPS 2022)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...core import Around, bounded
from ...data import Catalogue, Log, Part
from ...kernels import Nodes, Sparse, info_nce
from ..base import Model
from .gates import EdgeGate, NodeGate
from .lightgcn import LARGE_BATCHES, LightGCN, LightGCNConfig
from .matrices import surroundings
from .views import Views, layers, mean

_LEAST_CHANCE = 1e-4

Gates = dict[str, list[Tensor]]  # "edges" or "nodes" → each layer's logits or keep weights


@dataclass(frozen=True, kw_only=True)
class CGIConfig(LightGCNConfig):
    """CGI with its bottleneck's sign reversed: lightgcn beside two views with learned gates.

    One view drops edges, and the other nodes. `cgi-paper` has the sign that was published.

    Attributes:
        views: Which of the two views are used.
        gates: Gates are `learned`, `random` with a chance of a half, or always `half` open.
        gate_scale: A factor on the gates' logits. Without it they would soon saturate.
        softness: The temperature t of the relaxed Bernoulli gates.
        walk: The length of the random walk whose mean replaces a dropped node. At 0, zeros do.
        ib_sign: +1 pushes each view away from the main one, as in the paper. −1 pulls it closer,
            which does far better on validation. 0 does neither.
        ib_weight: λ, the weight of that term, at `temperature`.
        anchor: Whose vectors are compared with all the other's: the `view`'s as in the authors'
            code, or the `main` one's as in the paper.
        sparsity: μ, the weight of the gates' mean opening.
        inference: Served gates are `soft`, σ(logit / t), or `hard`. With `main`, no view is served.
    """

    name = "cgi"
    aliases = {"pace": "gate_scale"}
    training_defaults = LARGE_BATCHES | {"learning_rate": 0.03, "patience": 6, "epochs": 70}
    search_space = {
        **LightGCNConfig.search_space,
        "ib_weight": Around(10),
        "sparsity": Around(10),
        "temperature": Around(2),
    }

    layers: int = bounded(3, 1, 16)
    views: Literal["both", "edges", "nodes"] = "both"
    gates: Literal["learned", "random", "half"] = "learned"
    gate_scale: float = bounded(0.002, 1e-6)
    softness: float = bounded(0.2, 1e-3)
    walk: int = bounded(10, 0, 100)
    ib_sign: int = bounded(-1, -1, 1)
    ib_weight: float = bounded(0.05, 0)
    temperature: float = bounded(0.2, 1e-3)
    anchor: Literal["view", "main"] = "view"
    sparsity: float = bounded(1.0, 0)
    inference: Literal["soft", "hard", "main"] = "soft"

    @property
    def dropped(self) -> tuple[str, ...]:
        return ("edges", "nodes") if self.views == "both" else (self.views,)

    @property
    def variant(self) -> str:
        return {1: "paper's sign", 0: "no bottleneck", -1: "sign reversed"}[self.ib_sign]

    def notes(self, catalogue: Catalogue) -> list[str]:
        reversal = (
            "This is not the published method: it pulls each view towards the main one, where the "
            "paper pushes it away. The experiment cgi-paper has the paper's sign."
        )
        return [reversal] * (self.ib_sign < 0)

    @property
    def served_width(self) -> int:
        return self.width * (1 + len(self.dropped) * (self.inference != "main"))

    def build(self, catalogue: Catalogue) -> Model:
        return CGI(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class CGIPaperConfig(CGIConfig):
    """CGI with the loss of its authors' code, which pushes each view away from the main one."""

    name = "cgi-paper"

    ib_sign: int = bounded(1, -1, 1)
    ib_weight: float = bounded(0.02, 0)
    sparsity: float = bounded(0.02, 0)


class CGI(LightGCN):
    around: Sparse

    def __init__(self, config: CGIConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config, kinds = config, {"edges": EdgeGate, "nodes": NodeGate}
        learned = config.dropped if config.gates == "learned" else ()
        self.gates = nn.ModuleDict()
        for kind, layer in product(learned, range(self.depth)):
            self.gates[f"{kind}_{layer}"] = kinds[kind](config.width)

    def fit(self, train: Log) -> None:
        super().fit(train)
        if "nodes" in self.config.dropped and self.config.walk:
            self.around = surroundings(self.graph, self.config.walk)
        false, (nodes, _) = train.where(train.part == Part.HISTORY), self.nodes.shape
        pairs = false.user[false.sequence] * nodes + self.catalogue.users + false.item
        user, item = torch.stack([self.graph.rows, self.graph.columns]).sort(0).values
        is_false = torch.tensor(np.isin((user * nodes + item).numpy(), pairs))
        self.is_false = nn.Buffer(is_false, persistent=False)  # the edges that `false_pairs` added

    def views(self) -> Views:
        main = self.propagated()
        kept = self._each(self._sampled, self._logits(main))
        whole, views = mean(main), self._views(kept)
        return Views([whole, *views], lambda sides: self._extra_loss(whole, views, kept, sides))

    def final(self) -> Tensor:
        main = self.propagated()
        if self.config.inference == "main":
            return mean(main)
        kept = self._each(self._served, self._logits(main))
        return torch.cat([mean(main), *self._views(kept)], 1)

    @torch.no_grad()
    def diagnostics(self) -> dict[str, float]:
        """The mean chance to be kept, by layer, and that of true and of false edges."""
        if not self.gates:
            return {}
        chances = self._each(torch.sigmoid, self._logits(self.propagated()))
        shares = {
            f"keep_{kind}_{number}": layer.double().mean()
            for kind, per_layer in chances.items()
            for number, layer in enumerate(per_layer, 1)
        }
        if "edges" in chances and self.is_false.any():
            overall = mean([layer.double() for layer in chances["edges"]])
            shares["keep_true"] = overall[~self.is_false].mean()
            shares["keep_false"] = overall[self.is_false].mean()
        return {name: float(share) for name, share in shares.items()}

    def _logits(self, main: list[Tensor]) -> Gates:
        """A layer's gates read the main view's output of that layer."""
        if not self.gates:
            shapes = {"edges": self.graph.values, "nodes": self.nodes[:, 0]}
            return {k: [torch.zeros_like(shapes[k])] * self.depth for k in self.config.dropped}
        return {
            kind: [
                self.config.gate_scale * self.gates[f"{kind}_{n}"](self.graph, x)
                for n, x in enumerate(main[1:])
            ]
            for kind in self.config.dropped
        }

    @staticmethod
    def _each(change: Callable[[Tensor], Tensor], gates: Gates) -> Gates:
        return {kind: [change(layer) for layer in per_layer] for kind, per_layer in gates.items()}

    def _sampled(self, logits: Tensor) -> Tensor:
        if self.config.gates != "half":
            chance = torch.empty_like(logits).uniform_(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
            logits = logits + chance.logit_()
        return (logits / self.config.softness).sigmoid()

    def _served(self, logits: Tensor) -> Tensor:
        hard = self.config.inference == "hard" and self.gates
        return (logits > 0).float() if hard else (logits / self.config.softness).sigmoid()

    def _views(self, kept: Gates) -> list[Tensor]:
        def fewer_edges(layer: int, x: Tensor) -> Tensor:
            values = self.graph.values * kept["edges"][layer]
            return self.graph(x, values)  # type: ignore[no-any-return]

        def fewer_nodes(layer: int, x: Tensor) -> Tensor:
            keep = kept["nodes"][layer].unsqueeze(1)
            thinned = self.around(x).lerp(x, keep) if self.config.walk else x * keep
            return self.graph(thinned)  # type: ignore[no-any-return]

        steps = {"edges": fewer_edges, "nodes": fewer_nodes}
        return [mean(layers(self.nodes, self.depth, steps[kind])) for kind in kept]

    def _extra_loss(
        self, main: Tensor, views: list[Tensor], kept: Gates, sides: Sequence[Nodes]
    ) -> Tensor:
        config = self.config
        total = config.sparsity * self._opening(kept)
        if weight := config.ib_sign * config.ib_weight:
            for view in views:
                pair = (view, main) if config.anchor == "view" else (main, view)
                total = total - weight * info_nce(*pair, sides, config.temperature)
        return total

    def _opening(self, kept: Gates) -> Tensor:
        """The paper's Ω: the gates' mean opening. Each training pair is two directed edges."""
        nodes = [layer.mean() for layer in kept.get("nodes", ())]
        edges = [2 * (self.graph.values * layer).mean() for layer in kept.get("edges", ())]
        return torch.stack(nodes + edges).sum() / self.depth
