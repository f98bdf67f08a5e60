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
        """Return the constructor's arguments and, if it passes on others, those of its parent."""
        found: dict[str, Any] = {}
        for owner in (base for base in cls.__mro__[:-1] if "__init__" in vars(base)):
            arguments = list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
            named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
            found |= {a.name: a.default for a in named if a.name not in found}
            if len(named) == len(arguments):
                break
        return found

    def _keep_settings(self, arguments: dict[str, Any]) -> None:
        """Store each argument as an attribute, given the constructor's `locals()`."""
        vars(self).update(arguments)
        del vars(self)["self"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A file from an earlier version lacks the settings that were added since.
        vars(self).update({**self._defaults(), **state})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, as in scikit-learn.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the arguments of nested objects, under names such as
            ``emission__covariance_type``.

        Returns
        -------
        dict
            The present value of each argument, by name.
        """
        settings = {name: vars(self).get(name, value) for name, value in self._defaults().items()}
        for name, value in list(settings.items()):
            if deep and isinstance(value, Configurable):
                settings.update(
                    {f"{name}__{key}": item for key, item in value.get_params().items()}
                )
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change some of the constructor's arguments, as in scikit-learn.

        Parameters
        ----------
        **settings
            The new values, under the names that `get_params` gives.

        Returns
        -------
        self
            This object.
        """
        for key in settings:
            if key.partition("__")[0] not in self._defaults():
                raise ValueError(
                    f"{type(self).__name__} has no setting {key!r}. Use one of: "
                    f"{', '.join(self._defaults())}."
                )
        for key, value in sorted(settings.items()):
            name, _, inner = key.partition("__")
            if inner:
                value = copy.copy(getattr(self, name)).set_params(**{inner: value})
            setattr(self, name, value)
        return self

    def _repr_members(self) -> dict[str, Any]:
        settings, defaults = self.get_params(deep=False), self._defaults()
        return {name: v for name, v in settings.items() if brief(v) != brief(defaults[name])}
