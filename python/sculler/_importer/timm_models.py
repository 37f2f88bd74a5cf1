"""Builds one of timm's models by name, and writes its folder."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from .folder import graph_of, preprocessing_of, write_folder
from .nodes import MARKED_RATES, Refusal
from .stand_ins import weights_of

# No layer is likely to be as wide.
_RECORDED_CLASSES = 997


class _SkipInitialisation(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_skipped = func._schema.is_mutable and isinstance(args[0], Tensor) and not any(args[0].stride())
        return args[0] if is_skipped and args[0].numel() > 1 else func(*args, **kwargs or {})


def _hollow(name: str, **keywords: Any) -> nn.Module:
    """Each parameter is one 0, repeated, so even the largest model is built at once. On the meta device,
    timm would leave the buffers without values too."""

    def hollowed(_module: nn.Module, _name: str, parameter: nn.Parameter) -> nn.Parameter | None:
        if not any(parameter.stride()):
            return None
        return nn.Parameter(parameter.new_zeros(()).expand(parameter.shape), parameter.requires_grad)

    with nn.modules.module.register_module_parameter_registration_hook(hollowed), _SkipInitialisation():
        return timm.create_model(name, **keywords)


def _with_marked_rates(name: str, keywords: dict[str, Any]) -> tuple[nn.Module, float]:
    """The model, and the rate of drop path that it has by default."""
    keywords = keywords | {"num_classes": _RECORDED_CLASSES}
    rates = {"drop_rate": MARKED_RATES["drop"], "drop_path_rate": MARKED_RATES["drop_path"]}
    for taken in (rates, {"drop_rate": rates["drop_rate"]}, {}):
        try:
            marked = _hollow(name, **keywords, **taken)
            break
        except (TypeError, AssertionError):
            if not taken:
                raise

    def largest_rate(model: nn.Module) -> float:
        return max(
            (part.drop_prob for part in model.modules() if isinstance(part, timm.layers.DropPath)), default=0
        )

    if "drop_path_rate" not in taken or not (mark := largest_rate(marked)):
        return marked, 0
    default = largest_rate(_hollow(name, **keywords)) / mark * rates["drop_path_rate"]
    return marked, round(default, 6)


def write_timm_model(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the graph."""
    name, weights = request["source"], request["weights"]
    try:
        published = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        tags = timm.models.get_arch_pretrained_cfgs(name.partition(".")[0])
        raise Refusal(f"timm has no such tag; it has {', '.join(tags)}") from None
    if weights == "published" and not published.has_weights:
        raise Refusal("timm has no pretrained weights for it; leave out `pretrained`")
    names = ("channels", "height", "width")
    size = tuple(request.get(key, own) for key, own in zip(names, published.input_size, strict=True))
    arguments = request["settings"] | (
        {"global_pool": request["global_pool"]} if request["global_pool"] else {}
    )
    keywords = arguments | {"in_chans": size[0]}
    if published.fixed_input_size:
        keywords["img_size"] = size[1] if size[1] == size[2] else size[1:]

    marked, drop_path = _with_marked_rates(name, keywords)
    graph, constants = graph_of(marked, size)
    free = [weight["name"] for weight in graph["weights"] if _RECORDED_CLASSES in weight["dims"]]
    graph["classifiers"] = list(
        dict.fromkeys(graph["classifiers"] + [name.rpartition(".")[0] for name in free])
    )
    if not graph["classifiers"] or "features" not in graph["evaluation"]:
        raise Refusal("it does not end in a linear layer")
    graph |= {
        "timm": True,
        "drop_path": drop_path,
        **{key: request[key] for key in ("global_pool", "settings")},
    }

    classes = request.get(
        "num_classes", published.num_classes if weights != "first" else published.num_classes or 1000
    )
    torch.manual_seed(request["seed"])
    state = {}
    if weights != "none":
        state = weights_of(timm.create_model(name, weights == "published", num_classes=classes, **keywords))[
            0
        ]
    preprocessing = preprocessing_of(marked) | {"input_size": size}
    if size != tuple(published.input_size):
        preprocessing.pop("test_input_size", None)
    config = {
        "architecture": name.partition(".")[0],
        "num_classes": classes,
        "model_args": arguments,
        "pretrained_cfg": preprocessing | {"fixed_input_size": published.fixed_input_size},
    }
    write_folder(folder, graph, constants, config, state, weights == "first")
    return graph
