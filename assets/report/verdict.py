"""Says in plain words which experiment won, by how much, and how surely."""

from ...models.evaluation import LEAST_USERS, Interval
from .comparison import Comparison

_FEW_USERS = 30


def verdict(comparison: Comparison) -> str:
    leader, rival, reference = comparison.leader, comparison.rival, comparison.reference
    if not comparison.entries:
        return "No experiment has a fresh result yet."
    if not comparison.means:
        return (
            "Nothing can be compared: repeats is false, and every test event is at an item that "
            "its user had visited before. Set repeats = true."
        )
    if comparison.means.keys() <= set(comparison.oracles):
        return "Only oracles have run, and an oracle is never named the winner."
    if leader is None:
        return "There are no validation events, so no winner is picked: test events pick nothing."
    measure = comparison.measure
    score = f"a test {measure} of {comparison.means[leader]:.4f}"
    if len(measure.slices) > 1:
        score += f", as the mean of {' and '.join(measure.slices)}"
    if rival is None:
        return f"{leader} has {score}. Run a second experiment to have something to compare."
    sentences = [f"{comparison.entries[leader].title} does best on validation, and has {score}."]
    if comparison.entries[leader].recipe.model.baseline:
        sentences[0] = f"The baseline {sentences[0]}"
    if leader == reference:
        sentences.append(_against(comparison, f"The runner-up, {rival},", rival, leader, "it"))
    else:
        assert reference is not None
        baseline = f"the best baseline, {reference}"
        sentences.append(_against(comparison, "On test it", leader, reference, baseline))
        if rival != reference:
            sentences.append(_against(comparison, "It", leader, rival, f"the runner-up, {rival}"))
    if comparison.oracles:
        sentences.append("Oracles are left out of this.")
    if not comparison.has_intervals:
        sentences.append(
            f"There are too few users to tell whether a difference is real: {comparison.users}, "
            f"where an interval needs {LEAST_USERS}."
        )
    elif comparison.users < _FEW_USERS:
        sentences.append(f"With only {comparison.users} users, these intervals are too narrow.")
    finalists = (comparison.entries[leader], comparison.entries[rival])
    if any(entry.recipe.trains and len(entry.seeds) == 1 for entry in finalists):
        sentences.append("This rests on one seed; --seeds 3 shows how much training varies.")
    return " ".join(sentences)


def _against(comparison: Comparison, subject: str, name: str, other: str, called: str) -> str:
    step, gain, low, high = comparison.differences[name, other]
    size = f"{abs(step):.4f}" + ("" if gain is None else f" ({abs(gain):.1%})")
    lead = f"{subject} is {size} {'behind' if step < 0 else 'ahead of'} {called}"
    if low is None or high is None:
        return f"{lead}."
    sure = "a clear difference" if Interval(low, high).sign else "a difference that may be chance"
    return f"{lead}: {sure} (95% interval {low:+.4f} to {high:+.4f})."
