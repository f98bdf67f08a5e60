"""scikit-learn's conventions for constructor arguments, without scikit-learn."""

import copy
import functools
import inspect
from typing import Any, Self

from ..summary import brief
from .files import Storable


class Configurable(Storable):
    """An object that keeps each constructor argument in an attribute of the same name."""

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        arguments = list(inspect.signature(cls.__init__).parameters.values())[1:]
        return {
            argument.name: argument.default
            for argument in arguments
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        }

    def _keep_settings(self, arguments: dict[str, Any]) -> None:
        vars(self).update({name: arguments[name] for name in self._defaults()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A file from an earlier version lacks the settings that were added since.
        vars(self).update({**self._defaults(), **state})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor arguments; if `deep`, also a part's, as ``part__name``."""
        settings = {name: vars(self).get(name, value) for name, value in self._defaults().items()}
        for name, value in list(settings.items()):
            if deep and isinstance(value, Configurable):
                settings.update(
                    {f"{name}__{key}": item for key, item in value.get_params().items()}
                )
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change constructor arguments, and return this object."""
        for key in settings:
            if key.partition("__")[0] not in self._defaults():
                raise ValueError(
                    f"{type(self).__name__} has no setting {key!r}; it has "
                    f"{', '.join(self._defaults())}."
                )
        for key, value in sorted(settings.items()):
            name, _, inner = key.partition("__")
            if inner:
                value = copy.copy(getattr(self, name)).set_params(**{inner: value})
            setattr(self, name, value)
        return self

    def _with_same_settings(self) -> Self:
        """Return an unfitted copy. Unlike scikit-learn's clone, it leaves a fitted part fitted."""
        return type(self)(**copy.deepcopy(self.get_params(deep=False)))

    def _repr_members(self) -> dict[str, Any]:
        settings, defaults = self.get_params(deep=False), self._defaults()
        return {name: v for name, v in settings.items() if brief(v) != brief(defaults[name])}
