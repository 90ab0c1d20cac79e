"""A library's module without values for its parameters, which takes no memory however large it is."""

import threading
from collections.abc import Callable
from typing import Any

import torch


def skeleton(build: Callable[[], Any]) -> Any:
    """Its buffers are real, as they may be tables that no file has. Its parameters' memory is never touched."""
    thread = threading.get_ident()

    def without_values(_: Any, __: str, parameter: Any) -> Any:
        is_ours = threading.get_ident() == thread and parameter is not None and not parameter.is_meta
        return torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad) if is_ours else None

    with torch.nn.modules.module.register_module_parameter_registration_hook(without_values), torch.random.fork_rng([]):
        module = build()
    for parameter in module.parameters():
        values = torch.empty(parameter.shape, dtype=parameter.dtype)
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(values, parameter.requires_grad))
    return module
