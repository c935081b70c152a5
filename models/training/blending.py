"""Learning a blend on the validation rows: which members it keeps, and what each of them weighs.

Shapes: T targets, each with up to C rivals; M members, F features of a member's score; V items.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from ..core import NextstopError
from ..data import UNKNOWN_USER, Floats, Ints, Log, Part, Query, Timeline
from ..evaluation import Measure, criterion, gains, validation_rows
from ..kernels import choose_device, seeded
from ..recommenders import FEATURES, Blend, BlendConfig, features, listable
from .fitted import Fitted
from .recipe import Recipe

_MOST_TARGETS, _MOST_CELLS = 20_000, 1 << 26
_BLOCK_CELLS = 1 << 21
_DEPTH = 20  # each member offers its top k as rivals, and so many more
_CLEAR = 1.645  # standard errors by which a member must add to the metric: 95%, one-sided
_RIDGE = 1e-4
_ALONE = np.array([[1.0, 0.0, 0.0]])  # the weights of a single member
_LEAST = (1e-3, 0.0, 0.0)  # some weight on the z-score keeps a member's order past its top ranks


def blended(
    recipe: Recipe, members: Mapping[str, Fitted], log: Log, seed: int, device: torch.device
) -> Fitted:
    """Begin with the best of `members`, and add the next best for as long as that clearly gains."""
    assert isinstance(recipe.model, BlendConfig)
    log, names = log.without_test(), list(members)
    everyone = assembled(recipe, members, None, log, seed, device).model
    assert isinstance(everyone, Blend)
    contest = _Contest.of(everyone.frozen(), log)
    kept = [max(range(len(names)), key=lambda member: contest.gains([member], _ALONE).sum())]
    weights = _ALONE
    while len(kept) < min(recipe.model.most_members, len(names)):
        larger = ([*kept, member] for member in range(len(names)) if member not in kept)
        tried = ((team, contest.best_weights(team)) for team in larger)
        best = max(tried, key=lambda each: contest.gains(*each).sum())
        steps = contest.gains(*best) - contest.gains(kept, weights)
        if steps.sum() <= _CLEAR * steps.std() * len(steps) ** 0.5:
            break
        kept, weights = best
    chosen = {names[member]: members[names[member]] for member in kept}
    return assembled(recipe, chosen, torch.tensor(weights), log, seed, device)


def assembled(
    recipe: Recipe,
    members: Mapping[str, Fitted],
    weights: Tensor | None,
    log: Log,
    seed: int,
    device: torch.device,
) -> Fitted:
    """A blend of copies of `members`, with these `weights` [M, F]."""
    recipe = replace(recipe, members=tuple((name, each.recipe) for name, each in members.items()))
    with seeded(choose_device("cpu"), 0):
        model = recipe.build(log.catalogue)
    assert isinstance(model, Blend)
    model.fit(log.training())
    for copy, (name, member) in zip(model.members, members.items(), strict=True):
        if not torch.equal(member.model.popularity.cpu(), model.popularity):
            raise NextstopError(f"{name} was trained on other rows than the blend's.")
        copy.load_state_dict(member.model.state_dict())
    if weights is not None:
        model.weights.copy_(weights)
    return Fitted(recipe, seed, device.type, model.to(device).eval(), [], 0)


@dataclass(frozen=True)
class _Contest:
    """The validation targets that some member ranks high, each against all that any ranks high.

    The top k of a blend is nearly always among those, so its metric needs no further scoring.

    Attributes:
        leads: [M, T, C, F] by how much each rival's features are above the target's.
        real: [T, C] false for padding.
        share: [T] each target's weight in the metric.
        user: [T] the history that each belongs to, of `users` that were asked.
    """

    measure: Measure
    leads: Tensor
    real: Tensor
    share: Floats
    user: Ints
    users: int

    @classmethod
    @torch.no_grad()
    def of(cls, blend: Blend, log: Log) -> "_Contest":
        measure, count = criterion(log.repeats, log.held_out), len(blend.members)
        depth = min(measure.k + _DEPTH, log.catalogue.target_items)
        most = min(_MOST_TARGETS, _MOST_CELLS // (count**2 * depth * FEATURES))
        if not len(rows := validation_rows(log, most)):
            raise NextstopError("There are no validation events to learn a blend on.")
        query, block = _asked(blend, log, rows), max(_BLOCK_CELLS // log.catalogue.items, 1)
        pieces = np.array_split(np.arange(len(rows)), -(-len(rows) // block))
        found = [_rivals(blend, query.select(at), log.item[rows[at]], depth) for at in pieces]
        leads, real, offered = zip(*found, strict=True)
        asked, user = np.unique(log.sequence_at(rows), return_inverse=True)
        kept = torch.cat(offered).numpy()
        share = _shares(log, rows)[kept]
        return cls(measure, torch.cat(leads, 1), torch.cat(real), share, user[kept], len(asked))

    def gains(self, team: list[int], weights: Floats) -> Floats:
        """What each user adds to the metric, where the members `team` have these `weights`."""
        signs = self._margins(team, weights).sign_().add_(1).mul_(self.real)
        rank = 1 + signs.sum(1).double().numpy() / 2
        each = self.share * gains(rank, self.measure.metric, self.measure.k)
        return np.asarray(np.bincount(self.user, each, self.users), np.float64)

    def best_weights(self, team: list[int]) -> Floats:
        """[len(team), F] the weights that make the targets likeliest under a softmax."""
        share = torch.tensor(self.share / max(self.share.sum(), 1e-30)).float()

        def loss(flat: Floats) -> tuple[float, Floats]:
            margins = self._margins(team, flat.reshape(-1, FEATURES))
            margins.masked_fill_(~self.real, -1e30)
            total = margins.logsumexp(1).logaddexp(torch.tensor(0.0))  # the target's margin is 0
            pull = ((margins - total[:, None]).exp_() * share[:, None]).flatten()
            slope = torch.cat([pull @ self.leads[member].flatten(0, 1) for member in team])
            value = float(total.double() @ share.double()) + _RIDGE * float(flat @ flat)
            return value, slope.double().numpy() + 2 * _RIDGE * flat

        bounds = [(least, None) for least in _LEAST] * len(team)
        start = np.full(len(bounds), 0.1)
        found = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 60})
        return np.asarray(found.x.reshape(-1, FEATURES))

    def _margins(self, team: list[int], weights: Floats) -> Tensor:
        """[T, C] each rival's blended score, less the target's."""
        rows = torch.tensor(weights).float()
        return torch.stack([self.leads[m] @ row for m, row in zip(team, rows, strict=True)]).sum(0)


def _asked(blend: Blend, log: Log, rows: Ints) -> Query:
    """A request for each of the validation `rows`, as the evaluator would make it."""
    device = blend.popularity.device
    if log.held_out == "events":
        return Query.before(Timeline(log, device), rows, lead_minutes=blend.lead_minutes)
    training = Timeline(log.where(log.part == Part.TRAIN), device)
    return Query.latest(training, log.sequence_at(rows), new_only=True)


def _rivals(blend: Blend, query: Query, items: Ints, depth: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `leads` and `real` of the targets `items` that are offered, and which those are."""
    timeline, competing = query.timeline, listable(query)
    listed = listable(replace(query, new_only=False))
    if (part := timeline.log.item_part) is not None:  # a cold item competes with cold ones alone
        competing &= torch.tensor(part == part[items, None], device=timeline.device)
    scores, target = (
        blend.member_scores(query),
        torch.tensor(items, device=timeline.device)[:, None],
    )
    tops = [each.masked_fill(~competing, -torch.inf).topk(depth).indices for each in scores]
    rivals = torch.cat(tops, 1).sort().values
    real = competing.gather(1, rivals) & (rivals.diff(prepend=rivals[:, :1] - 1) != 0)
    offered = (real & (rivals == target)).any(1)
    leads = [
        torch.stack([x.gather(1, rivals) - x.gather(1, target) for x in features(each, listed)], -1)
        for each in scores
    ]
    real &= rivals != target
    return torch.stack(leads)[:, offered].float().cpu(), real[offered].cpu(), offered.cpu()


def _shares(log: Log, rows: Ints) -> Floats:
    """Each target's weight. Sets of targets count equally, and so do the warm and the cold ones."""
    if log.held_out == "events":
        return np.full(len(rows), 1 / len(rows))
    sequence = log.sequence_at(rows)
    cold = log.user[sequence] == UNKNOWN_USER
    if log.item_part is not None:
        cold = log.item_part[log.item[rows]] != Part.TRAIN
    sets, its_set, sizes = np.unique(2 * sequence + cold, return_inverse=True, return_counts=True)
    return np.asarray(1 / sizes[its_set] / np.bincount(sets % 2)[cold.astype(np.int64)])
