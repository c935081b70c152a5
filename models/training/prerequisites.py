"""What has to be trained before a recipe's own model: pretraining, a warm-up or a teacher."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..recommenders import ModelConfig
from ..samplers import DrawConfig, UniformConfig
from .settings import Training

if TYPE_CHECKING:
    from .recipe import Recipe

MERGED = "merged"  # pretrained on both domains' events, merged into one timeline
SOURCE = "source"  # `merged`, continued on the source's events. If absent, `merged` is used
TARGET = "target"  # `merged`, fine-tuned on the target, for a model that is built of encoders
WARMUP = "warmup"  # the model itself, trained with uniform negatives on the target
TEACHER = "teacher"  # another model, whose vectors this one learns from
MODEL = "model"  # the recipe's own model, which comes last

# The settings of `Training` that pretraining takes over from the recipe.
_INHERITED = (
    "pretrain_epochs batch_size min_steps learning_rate weight_decay precision valid_queries"
)


class Prerequisite(NamedTuple):
    """A `recipe` that is trained first, under the name of its `role`."""

    role: str
    recipe: "Recipe"


def prerequisites(recipe: "Recipe") -> list[Prerequisite]:
    """All that `recipe` needs, in the order of training. Each needs only those before it.

    Recipes that differ only in the sampler have the same prerequisites. With pretraining, so do
    recipes that differ in the loss or in the number of epochs.
    """
    training, model = recipe.training, recipe.model
    if recipe.teacher:
        return [Prerequisite(TEACHER, recipe.teacher)]
    if not training.pretrain_epochs:
        return [Prerequisite(WARMUP, _warm_up(recipe))] if training.warmup_epochs else []

    def pretraining(role: str, model: ModelConfig, epochs: int, **settings: Any) -> Prerequisite:
        inherited = {name: getattr(training, name) for name in _INHERITED.split()}
        uniform = UniformConfig(negatives=1, exclude="none")
        changed = Training(epochs=epochs, **inherited | settings)
        first = replace(recipe, model=model, sampler=uniform, loss="bpr", training=changed)
        return Prerequisite(role, first)

    encoder, most = model.encoder(), training.pretrain_epochs
    merged, is_built_of_encoders = replace(encoder, reads="target"), encoder != model
    found = [pretraining(MERGED, merged, most, predicts="both", pretrain_epochs=0)]
    if epochs := training.source_epochs:
        source = pretraining(SOURCE, merged, epochs, predicts="source", patience=0, keep="last")
        found.append(source)
    if is_built_of_encoders:
        found.append(pretraining(TARGET, encoder, most))
    if epochs := training.warmup_epochs:
        source_epochs = training.source_epochs * is_built_of_encoders
        found.append(pretraining(WARMUP, model, epochs, source_epochs=source_epochs))
    return found


def _warm_up(recipe: "Recipe") -> "Recipe":
    uniform, epochs = UniformConfig(exclude="none"), recipe.training.warmup_epochs
    if isinstance(recipe.sampler, DrawConfig):
        uniform = UniformConfig(negatives=recipe.sampler.negatives, exclude=recipe.sampler.exclude)
    training = replace(recipe.training.for_exactly(epochs), warmup_epochs=0, warm_start=True)
    return replace(recipe, sampler=uniform, training=training)
