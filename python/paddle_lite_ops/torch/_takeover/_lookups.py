"""Quick answers about a module, which would otherwise take much of a small layer's time.

`bare_forward(callee)` is the forward function of a module whose call would only run that, or None.
`find` is getattr. `find_all(module, names)` gives a tuple, or None unless it holds them all itself.
"""

from torch import nn
from torch.nn.modules.module import _has_any_global_hook

from ... import _core
from ._wrapped import own

bare_forward, find, find_all = _core.module_lookups(
    nn.Module._wrapped_call_impl,
    own(nn.Module, "_call_impl"),
    own(nn.Module, "__getattr__"),
    _has_any_global_hook.__globals__,
    _has_any_global_hook.__code__.co_names,
)
