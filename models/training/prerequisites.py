"""What has to be trained before a recipe's own model: pretraining, a warm-up or a teacher."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..recommenders import ModelConfig
from ..samplers import DrawConfig, UniformConfig
from .settings import Training

if TYPE_CHECKING:
    from .recipe import Recipe

MERGED = "merged"  # pretrained on both domains' events, merged into one timeline
SOURCE = "source"  # that, continued on the source's events. Where it is absent, `merged` serves
TARGET = "target"  # for a model that is built of encoders, `merged` fine-tuned on the target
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

    Recipes that differ in the sampler alone share them. After pretraining, so do those that differ
    in the loss or in their own number of epochs.
    """
    training, model = recipe.training, recipe.model
    if recipe.teacher:
        return [Prerequisite(TEACHER, recipe.teacher)]
    if not training.pretrain_epochs:
        return [Prerequisite(WARMUP, _warm_up(recipe))] if training.warmup_epochs else []

    def pretraining(role: str, model: ModelConfig, epochs: int, **settings: Any) -> Prerequisite:
        inherited = {name: getattr(training, name) for name in _INHERITED.split()}
        uniform = UniformConfig(negatives=1, exclude="none")
        own = Training(epochs=epochs, **inherited | settings)
        return Prerequisite(
            role, replace(recipe, model=model, sampler=uniform, loss="bpr", training=own)
        )

    encoder, most = model.encoder(), training.pretrain_epochs
    merged, is_built_of_encoders = replace(encoder, reads="target"), encoder != model
    found = [pretraining(MERGED, merged, most, predicts="both", pretrain_epochs=0)]
    if epochs := training.source_epochs:
        found.append(
            pretraining(SOURCE, merged, epochs, predicts="source", patience=0, keep="last")
        )
    if is_built_of_encoders:
        found.append(pretraining(TARGET, encoder, most))
    if training.warmup_epochs:
        source_epochs = training.source_epochs * is_built_of_encoders
        found.append(
            pretraining(WARMUP, model, training.warmup_epochs, source_epochs=source_epochs)
        )
    return found


def _warm_up(recipe: "Recipe") -> "Recipe":
    uniform, epochs = UniformConfig(exclude="none"), recipe.training.warmup_epochs
    if isinstance(recipe.sampler, DrawConfig):
        uniform = UniformConfig(negatives=recipe.sampler.negatives, exclude=recipe.sampler.exclude)
    whole = replace(recipe.training, epochs=epochs, patience=0, keep="last")
    return replace(
        recipe, sampler=uniform, training=replace(whole, warmup_epochs=0, warm_start=True)
    )
