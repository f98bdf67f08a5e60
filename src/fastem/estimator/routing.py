"""scikit-learn's metadata routing, which is imported only when that library asks for it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeAlias, Unpack

from ..data.channels import UNGIVEN, Channels
from ..storage.settings import Configurable

Request: TypeAlias = bool | str | None  # pass it; pass what has this name; refuse it

ROUTED_METHODS = (
    *("fit", "partial_fit", "score", "transform", "inverse_transform"),
    *("predict", "predict_proba", "predict_log_proba", "decision_function"),
)
REQUESTS, OUTPUT = "_sklearn_requests", "_sklearn_output_config"


class Routed(Configurable):
    """An object whose methods can ask a pipeline or a search for arguments besides X and y.

    It has `set_fit_request`, `set_score_request` and so on, for each method that takes any.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for method in ROUTED_METHODS:
            if not hasattr(cls, name := f"set_{method}_request") and cls._metadata(method):
                setattr(cls, name, _request_setter(method))

    @classmethod
    @functools.cache
    def _metadata(cls, method: str) -> list[str]:
        """Return the names of a method's arguments, less its first and y."""
        if not inspect.isfunction(function := getattr(cls, method, None)):
            return []
        arguments = list(inspect.signature(function).parameters.values())[2:]
        named = (a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD))
        has_channels = any(a.annotation == Unpack[Channels] for a in arguments)
        return [*(name for name in named if name != "y"), *(UNGIVEN if has_channels else ())]

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which arguments, besides `X` and `y`, each method is to receive.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The choices made with `set_fit_request` and the like.
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method in ROUTED_METHODS:
            requests = vars(self).get(REQUESTS, {}).get(method, {})
            for name in self._metadata(method):
                getattr(routing, method).add_request(param=name, alias=requests.get(name))
        return routing

    @property
    def _metadata_request(self) -> Any:
        """The same requests, where the default scorer of scikit-learn 1.6 looks for them."""
        return self.get_metadata_routing()

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        twin = type(self)(**clone(self.get_params(deep=False), safe=False))
        vars(twin).update({key: vars(self)[key] for key in (REQUESTS, OUTPUT) if key in vars(self)})
        return twin


def _request_setter(method: str) -> Callable[..., Routed]:
    def set_request(self: Routed, **requests: Request) -> Routed:
        for name, request in requests.items():
            if name not in (known := self._metadata(method)):
                raise TypeError(f"{method} takes {', '.join(known)}, and not {name!r}.")
            is_name = isinstance(request, str) and request.isidentifier()
            if not (is_name or isinstance(request, bool | None)):
                raise ValueError(f"{name} must be True, False, None or a name, not {request!r}.")
        earlier = vars(self).get(REQUESTS, {})  # which clones share
        vars(self)[REQUESTS] = earlier | {method: earlier.get(method, {}) | requests}
        return self

    set_request.__name__ = set_request.__qualname__ = f"set_{method}_request"
    set_request.__doc__ = f"""Choose the arguments that a pipeline or search passes to `{method}`.

    This applies only with ``sklearn.set_config(enable_metadata_routing=True)``.

    Parameters
    ----------
    **requests : bool, str or None
        For each argument, such as `sample_weight`: True to receive it, False not to, a name to
        receive what is passed under that name, or None to raise an error if it is passed.

    Returns
    -------
    self
        This estimator.
    """
    return set_request
