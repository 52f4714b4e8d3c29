"""GPU models and exact amounts, as people say them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from controlplane.db.mirror.models import as_gpus
from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.gpus import ONE, is_model
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import to_text

_MODEL = re.compile(r"(?:NVIDIA-|Tesla-)?(\D*\d[^-]*)")
#: A model's key in a sentence. The model is a label's value.
_KEY = re.compile(rf"{re.escape(MODEL_KEY)}(\w(?:[\w.-]*\w)?)")


def short_model(model: str) -> str:
    """Up to the first word with a digit, and without the maker: `NVIDIA-H100-80GB-HBM3` is `H100`."""
    found = _MODEL.match(model)
    return found[1] if found else model


def short_models(models: Collection[str]) -> dict[str, str]:
    """Models that would share a short name keep their own."""
    short = {model: short_model(model) for model in models}
    uses = Counter(short.values())
    return {model: name if uses[name] == 1 else model for model, name in short.items()}


def with_model_names(text: str, others: Callable[[], Collection[str]]) -> str:
    """With each model's key as its short name. `others` gives the models that it must not be taken for."""
    if not (named := _KEY.findall(text)):
        return text
    names = short_models({*named, *others()})
    return _KEY.sub(lambda found: names[found[1]], text)


def gpus_text(gpus: float) -> str:
    """To two places, since 15.566 is easily read as thousands."""
    return f"{round(gpus, 2) or round(gpus, 3):,}".removesuffix(".0")


def models_text(by_model: Mapping[str, int]) -> str:
    """`12 H100, 0.5 L4`, from thousandths."""
    names = short_models(by_model)
    most_first = sorted(by_model, key=lambda model: (-by_model[model], model))
    return ", ".join(f"{gpus_text(as_gpus(by_model[model]))} {names[model] or 'unlabelled'}" for model in most_first)


def exact_text(resource: str, amount: float) -> str:
    """`to_text`, with parts of GPUs as in `gpus_text`."""
    if is_model(resource):
        return gpus_text(amount / ONE)
    return to_text(resource, amount) if isinstance(amount, int) else gpus_text(amount)


def totals_first(resource: str) -> tuple[bool, bool, str]:
    """All GPUs, then each model, then the rest."""
    return not is_gpu(resource), not is_model(resource), resource
