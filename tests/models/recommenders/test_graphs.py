"""The graph models, against dense matrices and the equations written out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from support import (
    StopError,
    fitted_at_random,
    make_log,
    random_log,
    same_weights,
    small,
    stop_at,
)
from torch.testing import assert_close

from nextstop.models import (
    MODELS,
    SAMPLERS,
    UNKNOWN_USER,
    Catalogue,
    Epoch,
    Negatives,
    Part,
    Recipe,
    SettingError,
    Timeline,
    Training,
    top_k,
    train,
)
from nextstop.models.data.noise import with_false_pairs
from nextstop.models.evaluation.metrics import Measure
from nextstop.models.evaluation.sets import rank_sets
from nextstop.models.kernels.contrast import Nodes, info_nce
from nextstop.models.kernels.sparse import Sparse
from nextstop.models.recommenders.graphs import gates
from nextstop.models.recommenders.graphs.matrices import adjacency, surroundings
from nextstop.models.training.step import Step

GRAPHS = ["bpr-mf", "lightgcn", "sgl", "xsimgcl", "cgi"]
LOG = random_log(repeats=False)
USERS, NODES = 7, 47


def dense(matrix, values=None):
    values, size = matrix.values if values is None else values, len(matrix.starts)
    return values.new_zeros(size, size).index_put((matrix.rows, matrix.columns), values)


def built(name, **settings):
    model = small(name, **settings).build(LOG.catalogue)
    model.fit(LOG.training())
    with torch.no_grad():
        model.nodes.normal_()
    return model


def recipe(name, sampler="uniform", epochs=3, **settings):
    training = Training(epochs=epochs, patience=0, min_steps=2, learning_rate=0.05, batch_size=4096)
    return Recipe(small(name, **settings), SAMPLERS[sampler](negatives=1), "bpr", training)


def plain_nce(anchor, other, nodes, temperature):
    cosines = F.cosine_similarity(anchor[nodes, None], other[None, nodes], dim=-1)
    return -(cosines / temperature).log_softmax(1).diagonal().mean()


def test_the_graph_by_hand():
    """Only training rows count, a repeat is one edge, and item 3 has none."""
    log = make_log([[0, 1, 1, 3], [1, 3]], 4, held_out=(0, 1))
    expected = torch.zeros(6, 6)
    expected[0, 2], expected[0, 3], expected[1, 3] = 2**-0.5, 0.5, 2**-0.5
    assert_close(dense(adjacency(log.training())), expected + expected.T)


@given(st.integers(1, 9), st.floats(0, 1), st.integers(0, 99))
def test_the_gated_product_and_both_gradients_equal_dense_ones(size, density, seed):
    random = np.random.default_rng(seed)
    matrix = Sparse(csr_array((random.random((size, size)) < density).astype(float)))
    x, values = (
        torch.randn(size, 3).requires_grad_(),
        torch.randn(len(matrix.rows)).requires_grad_(),
    )
    upstream, found = torch.randn(size, 3), []
    for product in (matrix(x, values), dense(matrix, values) @ x):
        found.append((product, *torch.autograd.grad(product, (x, values), upstream)))
    assert_close(*found)


def test_a_backward_pass_holds_nothing_of_nodes_by_nodes():
    """Dense, this gradient would take four terabytes."""
    nodes = np.arange(1_000_000)
    ring = Sparse(csr_array((np.ones(len(nodes)), (nodes, np.roll(nodes, 1)))))
    x, values = torch.randn(len(nodes), 2), torch.ones(len(nodes), requires_grad=True)
    ring(x, values).sum().backward()
    assert_close(values.grad, x.sum(1).roll(1))


def test_the_edge_gate_equals_a_network_on_each_edge(monkeypatch):
    monkeypatch.setattr("nextstop.models.kernels.edges._IN_CACHE", 40)
    graph, gate = adjacency(LOG.training()), gates.EdgeGate(4)
    x, upstream = torch.randn(NODES, 4, requires_grad=True), torch.randn(len(graph.rows))
    plain = gate.out(gate.hidden(torch.cat([x[graph.rows], x[graph.columns]], 1)).relu())[:, 0]
    fast, slow = (
        (logits, *torch.autograd.grad(logits, (x, *gate.parameters()), upstream))
        for logits in (gate(graph, x), plain)
    )
    assert_close(fast, slow, atol=1e-4, rtol=1e-4)


def test_a_walk_keeps_to_its_component_and_an_isolated_node_stays():
    around = dense(surroundings(adjacency(make_log([[0], [1, 2]], 4)), 50))
    third = [0, 1 / 3, 0, 1 / 3, 1 / 3, 0]
    half, alone = [0.5, 0, 0.5, 0, 0, 0], [0, 0, 0, 0, 0, 1]
    assert_close(around, torch.tensor([half, third, half, third, third, alone]))


def test_lightgcn_and_xsimgcl_serve_their_layers_mean():
    for name, first in (("lightgcn", 0), ("xsimgcl", 1)):
        model = built(name).eval()
        powers = [dense(model.graph).matrix_power(n) @ model.nodes for n in range(first, 4)]
        assert_close(model.served, torch.stack(powers).mean(0))


def test_xsimgcls_noise_has_its_length_and_leads_away_from_zero():
    x = torch.randn(9, 16)
    step = built("xsimgcl", noise=0.3)._perturbed(x) - x
    assert_close(step.norm(dim=1), torch.full((9,), 0.3))
    assert (step * x >= 0).all()


@pytest.mark.parametrize("drop", ["edges", "nodes"])
def test_sgl_thins_symmetrically_renormalises_and_draws_anew(drop):
    model = built("sgl", drop=drop, rate=0.3)
    model.start_epoch()
    before, thinned = model.thinned.clone(), dense(model.graph, model.thinned[0])
    edges = thinned.sign()
    scale = edges.sum(1).clamp(min=1).rsqrt()
    assert_close(thinned, edges.T * scale * scale[:, None])
    assert 0.2 < edges.sum() / len(model.graph.rows) < 0.9 and not torch.equal(*before)
    model.start_epoch()
    assert not torch.equal(model.thinned, before)


@pytest.mark.parametrize("fixed_shape", [False, True])
def test_info_nce_counts_each_real_node_once(fixed_shape):
    index, real = torch.tensor([4, 0, 4, 2, 7, 0]), torch.tensor([1, 1, 1, 1, 0, 1]).bool()
    nodes = Nodes.distinct(index, real)
    if fixed_shape:  # as on a GPU
        nodes = Nodes(torch.tensor([0, 0, 0, 2, 4, 4]), torch.tensor([0, 1, 0, 1, 1, 0]).bool())
    a, b = torch.randn(2, 8, 5)
    assert_close(info_nce(a, b, [nodes], 0.2), plain_nce(a, b, [0, 2, 4], 0.2))


@pytest.mark.parametrize("sign", [1, 0, -1])
def test_cgis_loss_and_gradients_equal_the_equations(sign, monkeypatch):
    settings = {"ib_sign": sign, "ib_weight": 0.3, "sparsity": 0.7, "l2": 0.01, "gate_scale": 0.5}
    model = built("cgi", **settings).train()
    step = Step(recipe("cgi", **settings), model, Timeline(LOG.training()))
    targets, negative = step.targets(torch.arange(0, 60, 3)), torch.randint(40, (20, 1, 1))
    monkeypatch.setattr(step.sampler, "draw", lambda *_: Negatives(negative, torch.ones(20, 1, 1)))
    torch.manual_seed(1)
    fast = step.total_loss(targets) / 20

    torch.manual_seed(1)
    graph, a, q = model.graph, dense(model.graph), dense(model.around)
    main = [a.matrix_power(n) @ model.nodes for n in range(4)]
    x, y, opening = [model.nodes], [model.nodes], 0

    def gate(name, inputs):
        logits = model.gates[name].out(model.gates[name].hidden(inputs).relu())[:, 0]
        chance = torch.empty_like(logits).uniform_(1e-4, 1 - 1e-4)
        return (
            (model.config.gate_scale * logits + chance.log() - (1 - chance).log()) / 0.2
        ).sigmoid()

    for n, e in enumerate(main[1:]):
        gated = a * dense(
            graph, gate(f"edges_{n}", torch.cat([e[graph.rows], e[graph.columns]], 1))
        )
        x.append(gated @ x[-1])
        opening = opening + gated.sum() / (len(graph.rows) / 2)
    for n, e in enumerate(main[1:]):
        rho = gate(f"nodes_{n}", e)[:, None]
        y.append(a @ (rho * y[-1] + (1 - rho) * (q @ y[-1])))
        opening = opening + rho.mean()
    z, *views = (torch.stack(each).mean(0) for each in (main, x, y))
    u, i, j = targets.batch.user, USERS + targets.item[:, 0], USERS + negative.flatten()
    plain = sum(F.softplus((v[u] * (v[j] - v[i])).sum(1)).mean() for v in (z, *views))
    bound = -sum(plain_nce(v, z, side.unique(), 0.2) for v in views for side in (u, i))
    l2 = model.nodes[torch.cat([u, i, j])].square().sum() / 2 / 20
    plain = plain + sign * 0.3 * bound + 0.7 * opening / 3 + 0.01 * l2
    found = [(loss, *torch.autograd.grad(loss, list(model.parameters()))) for loss in (fast, plain)]
    assert_close(*found, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("sign", "apart"), [(1, True), (-1, False)])
def test_the_bottlenecks_sign_pushes_a_view_away_or_pulls_it_closer(sign, apart):
    model = built("cgi", ib_sign=sign, sparsity=0.0, gates="half", views="nodes")
    sides = [Nodes.distinct(torch.arange(USERS), torch.ones(USERS, dtype=torch.bool))]
    before = info_nce(*model.views().ranked[::-1], sides, 0.2)
    model.views().extra(sides).backward()
    with torch.no_grad():
        model.nodes -= model.nodes.grad
    assert (info_nce(*model.views().ranked[::-1], sides, 0.2) > before) == apart


@pytest.mark.parametrize("inference", ["soft", "hard"])
def test_with_open_gates_both_views_equal_the_main_one(inference):
    model = built("cgi", inference=inference)
    with torch.no_grad():
        for gate in model.gates.values():
            gate.out.bias.fill_(1e6)
    main, edges, nodes = model.eval().served.chunk(3, 1)
    assert_close((edges, nodes), (main, main))
    assert set(model.diagnostics().values()) == {1}


def test_cgis_inference_draws_nothing():
    model = built("cgi")
    first, state = model.eval().served.clone(), torch.get_rng_state()
    assert torch.equal(model.train().eval().served, first)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_newcomer_stands_at_the_mean_of_their_items():
    model = fitted_at_random("lightgcn", LOG)
    log = replace(make_log([[3, 5, 5]], 40), catalogue=LOG.catalogue, user=np.array([UNKNOWN_USER]))
    lists, items = top_k(model, Timeline(log), 40), model.served[USERS:]
    assert_close(torch.tensor(lists.score).float(), items[lists.item] @ (items[3] + items[5]) / 2)


def test_ease_equals_one_ridge_regression_for_each_item():
    model = train(Recipe(MODELS["ease"](penalty=2.0)), LOG, device="cpu").model
    pairs = torch.tensor(LOG.training().matrix().toarray())
    for item in range(40):
        others = pairs.index_fill(1, torch.tensor(item), 0)
        plain = torch.linalg.solve(others.T @ others + 2 * torch.eye(40), others.T @ pairs[:, item])
        assert_close(model.weights[:, item], plain, atol=1e-5, rtol=1e-4)
    lists = top_k(model, Timeline(LOG.training()), 3)
    plain = (pairs @ model.weights)[lists.sequence, lists.item]
    assert_close(torch.tensor(lists.score).float(), plain)


def test_ease_refuses_a_catalogue_that_will_not_fit():
    with pytest.raises(SettingError, match=r"ease would hold 20,000 × 20,000.*item-knn"):
        MODELS["ease"]().build(Catalogue(20_000, 1))


def communities():
    """Four groups of users each take from their own 20 of 80 items."""
    random = np.random.default_rng(0)
    histories = [20 * (user % 4) + random.permutation(20)[:14] for user in range(40)]
    log = make_log(histories, 80, held_out=(2, 2), repeats=False)
    return replace(log, ordered=False, held_out="sets")


@pytest.mark.parametrize(
    ("name", "sampler"),
    [*((name, "uniform") for name in GRAPHS), ("lightgcn", "dns"), ("cgi", "mixgcf")],
)
def test_planted_communities_are_found(name, sampler):
    gentle = {"contrast": 0.01} if name == "sgl" else {}  # here a group's users should be alike
    log, plan = communities(), recipe(name, sampler, epochs=20, **gentle)
    if sampler != "uniform":
        plan = replace(plan, sampler=replace(plan.sampler, pool=2))
    ranks = rank_sets(train(plan, log, device="cpu").model, log, log.rows(Part.TEST))
    assert Measure("recall", 10, ("unseen",)).of(ranks) > 0.8  # by chance, 0.15


@pytest.mark.parametrize("name", [n for n in SAMPLERS if n not in ("exhans", "realhns")])
def test_every_sampler_of_one_domain_trains_cgi(name):
    sampler = SAMPLERS[name]()
    training = Training(epochs=2, min_steps=1, batch_size=999, warmup_epochs=int(sampler.guided))
    plan = Recipe(small("cgi", layers=1), sampler, sampler.default_loss or "bpr", training)
    first, second = train(plan, LOG, device="cpu").epochs
    assert np.isfinite(second.loss) and second.loss != first.loss


@pytest.mark.parametrize("name", ["uniform", "dns", "mixgcf", "dns-plus", "aobpr"])
def test_without_an_order_no_training_item_is_a_negative_and_pools_differ(name):
    log, plan = communities().training(), recipe("lightgcn", name)
    if name != "uniform":
        plan = replace(plan, sampler=replace(plan.sampler, pool=4))
    model = plan.build(log.catalogue)
    model.fit(log)
    step = Step(plan, model.train(), Timeline(log))
    step.sampler.start_epoch(Epoch([], lambda: iter(())))
    targets = step.targets(torch.arange(400))
    items, weight, _ = step.sampler.draw(model.encode(targets.batch), targets)
    real = weight.flatten() > 0
    assert not torch.tensor(log.matrix().toarray())[
        targets.batch.sequence[real], items.flatten()[real]
    ].any()
    assert real.sum() > 380 and len(items.unique()) > 40


@pytest.mark.parametrize("name", ["sgl", "cgi"])
def test_a_resumed_training_ends_at_the_same_weights(name, tmp_path):
    plan, file = recipe(name), tmp_path / "checkpoint"
    settings = replace(plan.training, false_pairs=0.1, averaging=0.5, balance_users=name == "sgl")
    plan = replace(plan, training=settings)
    with pytest.raises(StopError):
        train(plan, LOG, device="cpu", checkpoint=file, on_epoch=stop_at(1))
    resumed = train(plan, LOG, device="cpu", checkpoint=file)
    assert same_weights(resumed, train(plan, LOG, device="cpu"))


def test_balanced_users_have_equal_shares_of_an_epoch_and_so_have_each_ones_pairs():
    log = make_log([[0], [], [0, 1, 1, 2], list(range(996))], repeats=False)
    plan = recipe("bpr-mf")
    plan = replace(plan, training=replace(plan.training, balance_users=True))
    step = Step(plan, plan.build(log.catalogue), Timeline(log))
    epochs = [step.shuffled_batches().flatten() for _ in range(30)]
    assert all((numbers < 1000).sum() == 1000 for numbers in epochs)
    shares = torch.cat(epochs).bincount()[:1000] / 30_000
    assert shares[:4].tolist() == pytest.approx([1 / 3, 1 / 9, 1 / 9, 1 / 9], abs=0.01)
    assert shares[4:].sum() == pytest.approx(1 / 3, abs=0.01) and shares[4:].max() < 0.001
    with pytest.raises(SettingError, match="for a model without order"):
        Recipe(small("sasrec"), SAMPLERS["uniform"](), training=Training(balance_users=True))


def test_false_pairs_are_new_distinct_and_marked():
    rows = communities().training()
    noisy = with_false_pairs(rows, 0.2, seed=0)
    assert len(np.unique(noisy.pairs())) == len(noisy.item) == 480
    assert np.array_equal(noisy.training().pairs(), rows.pairs())
    model = small("cgi").build(rows.catalogue)
    model.fit(noisy)
    assert model.is_false.sum() == 2 * 80 and "keep_false" in model.diagnostics()
    with pytest.raises(SettingError, match="too dense"):
        with_false_pairs(make_log([[0, 1], [1, 0]]), 0.5, seed=0)
    with pytest.raises(SettingError, match="for a graph model"):
        Recipe(small("sasrec"), SAMPLERS["uniform"](), training=Training(false_pairs=0.1))
