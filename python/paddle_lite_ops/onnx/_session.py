"""A model that is ready to run on any inputs that fit it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .._graph._feeds import checked_feeds
from .._graph._program import Program
from .._place import Place
from .._runtime._executor import Executor
from .._runtime._scope import Scope
from ._builder import Array
from ._importer import import_model
from ._model import Model
from ._sizes import NeedsInputs

_Loaded = tuple[Program, Scope]


class Session:
    """Imports the model once if it can.

    Where its program depends on the inputs, such as a Reshape on one that holds a shape, it is
    imported at the run, and again whenever they differ from the last run's.
    """

    def __init__(self, model: Model, place: Place) -> None:
        self.model, self._executor = model, Executor(place)
        self.declared = {
            name: (one.dtype, one.shape) for name, one in (model.inputs | model.defaults).items()
        }
        self._general: _Loaded | None = None
        self._special: tuple[object, _Loaded] | None = None
        self._fixed = frozenset[str]()  # The inputs whose values the program needs.
        with suppress(NeedsInputs):
            self._general = self._import({}, {})

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        model = self.model
        feed = checked_feeds(inputs, self.declared, model.inputs)
        # A reduction over an empty axis is another program than over any other.
        usual = len(feed) == len(model.inputs) and all(array.size for array in feed.values())
        if self._general is not None and usual:
            program, scope = self._general
        else:
            program, scope = self._specialized(feed)
        needed = {variable: feed[variable.name] for variable in program.inputs}
        return self._executor.run(program, needed, program.outputs, scope)

    def _import(
        self, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, Array]
    ) -> _Loaded:
        scope = Scope()
        return import_model(self.model, scope, shapes, constants), scope

    def _specialized(self, feed: Mapping[str, Array]) -> _Loaded:
        shapes = {name: feed[name].shape for name in self.model.inputs}
        while True:
            fixed = self._fixed | (feed.keys() - self.model.inputs.keys())
            constants = {name: np.array(feed[name]) for name in fixed}
            key = shapes, {name: (one.shape, one.tobytes()) for name, one in constants.items()}
            if (last := self._special) is not None and last[0] == key:
                return last[1]
            try:
                loaded = self._import(shapes, constants)
            except NeedsInputs as error:
                if error.values <= fixed:
                    raise
                self._fixed = self._fixed | error.values
            else:
                self._special = key, loaded
                return loaded
