"""Whether another run of the same code would give a loader other data, or another order.

Where in doubt it says so, since a comparison of two reports then calls no difference a change.
"""

from __future__ import annotations

import ast
import os
import random
from collections import Counter
from types import FrameType
from typing import Any

from ..contents.summaries import DETAILED_BATCHES
from ..events.contents import ChanceSeen
from ..inspection.bytecode import Line
from ..inspection.description import is_stream, samplers_of
from ..inspection.reach import attributes_of, is_a, is_generator
from ..inspection.syntax import called_name, calls_at, plain_inputs, statements_at, value_of
from ..origins import LIBRARY, USER, locate
from ..samples.walk import Rows
from ..state.generators import global_generators, state_digest
from ..tracing.tracer import OnReturn
from .datasets import may_make_dataset
from .probe import Probe

_SEEDING = ("seed", "manual_seed", "default_rng", "RandomState", "Random", "seed_everything", "set_seed")
_ENTROPY = ("time", "time_ns", "now", "getpid", "urandom", "uuid4", "hash")
_ORDERING = ("list", "tuple", "enumerate")
_INITIALISERS = ("uniform_", "normal_", "trunc_normal_", "kaiming_uniform_", "kaiming_normal_", "xavier_uniform_")
_LIKE_A_CLOCK = 10**9
_MAX_DATASETS = 4096


class Chance(Probe):
    def install(self) -> None:
        self._unseeded: dict[str, str] = {}
        """The state in which each global generator that nobody has seeded was found."""
        self._known: set[str] = set()
        self._reason = ""
        self._when_made: dict[int, str] = {}
        self._events: dict[str, ChanceSeen] = {}
        self._started: set[str] = set()
        self._with_known_order: set[str] = set()
        """Those with torch's own samplers, which draw from nothing but torch."""
        self._batches: Counter[str] = Counter()
        self.library_imported("")
        tracer = self.tracer
        tracer.on_words(_SEEDING, self._may_seed)
        tracer.on_words((*_ENTROPY, "set"), self._may_use_entropy)
        tracer.on_call("torch/random.py", "manual_seed", lambda frame: self._seeded("torch", frame.f_locals["seed"]))
        tracer.on_call("/random.py", "seed", self._python_seeded)
        tracer.on_call("/random.py", "getrandbits", self._system_drawn)
        for name in _INITIALISERS:
            tracer.on_call("torch/nn/init.py", name, self._initialising)
        tracer.on_any_call(may_make_dataset, self._constructing)
        tracer.on_call("utils/data/dataset.py", "__init__", self._constructing)
        tracer.on_call("utils/data/dataloader.py", "__init__", self._constructing)

    @property
    def _is_worker(self) -> bool:
        return self.session.is_helper and self.context.is_loading

    def library_imported(self, name: str) -> None:
        for own, generator in global_generators().items():
            if own not in self._known and not self._is_worker:
                self._known.add(own)
                self._unseeded[own] = state_digest(generator)

    def _has_moved(self, name: str) -> bool:
        return name in self._unseeded and self._unseeded[name] != state_digest(global_generators()[name])

    def _so_far(self) -> str:
        moved = next(filter(self._has_moved, self._unseeded), None)
        return self._reason or (f"it draws from `{moved}` with no seed" if moved else "")

    def _note(self, reason: str) -> None:
        if not self.context.is_loading:
            self._reason = self._reason or reason
            return
        event = self._events.setdefault(self.session.reader.loader, ChanceSeen())
        if not event.in_order:
            event.in_order = event.in_draws = reason
            self.log.revise(event)

    def _seeded(self, name: str, number: object) -> None:
        if self._is_worker:
            return
        if self._has_moved(name):
            self._reason = self._so_far()
        self._unseeded.pop(name, None)
        self._check_seed(number)

    def _check_seed(self, number: object) -> None:
        if number is None:
            self._note("it makes a generator with no seed")
        elif isinstance(number, (int, float)) and number >= _LIKE_A_CLOCK and not self.context.is_loading:
            self._note("its seed may come from the clock")

    def _python_seeded(self, frame: FrameType) -> None:
        caller = frame.f_back.f_back if frame.f_back and frame.f_back.f_code.co_name == "__init__" else frame.f_back
        if frame.f_locals.get("self") is random._inst:
            self._seeded("random", frame.f_locals.get("a"))
        elif "a" in frame.f_locals and self._concerns_data(caller):
            self._check_seed(frame.f_locals["a"])

    def _system_drawn(self, frame: FrameType) -> None:
        """numpy takes the seed of a new generator from here."""
        if self._concerns_data(frame.f_back):
            self._note("it makes a generator with no seed")

    def _concerns_data(self, caller: FrameType | None) -> bool:
        filename = caller.f_code.co_filename if caller else "<>"
        origin = locate(filename)[1]
        return origin == USER or (origin == LIBRARY and ("dataset" in filename or self.context.is_loading))

    def _may_seed(self, frame: FrameType, line: Line) -> None:
        if self.context.is_loading:
            return
        is_users = locate(frame.f_code.co_filename)[1] == USER
        for call in calls_at(frame.f_code.co_filename, frame.f_lineno):
            name = called_name(call)
            if name == "seed" and ast.unparse(call.func).endswith(("np.random.seed", "numpy.random.seed")):
                self._known.add("numpy.random")
                self._seeded("numpy.random", plain_inputs(call.args[0], frame)[0] if call.args else None)
            elif name in _SEEDING and is_users:
                for argument in call.args[:1]:
                    self._check_seed(plain_inputs(argument, frame)[0] or 0)
                owner = value_of(call.func.value, frame) if isinstance(call.func, ast.Attribute) else None
                if (
                    name == "seed"
                    and not call.args
                    and (is_generator(owner) or getattr(owner, "__name__", "") == "torch")
                ):
                    self._check_seed(None)

    def _may_use_entropy(self, frame: FrameType, line: Line) -> None:
        filename = frame.f_code.co_filename
        if self._reason or locate(filename)[1] != USER:
            return
        calls = calls_at(filename, frame.f_lineno)
        is_for_a_seed = any("seed" in word.lower() or word in _SEEDING for word in line.names)
        if is_for_a_seed and any(called_name(call) in _ENTROPY for call in calls):
            self._note("its seed comes from the clock or the system")
        if "set" in line.names and not os.environ.get("PYTHONHASHSEED", "").isdigit():
            statement = statements_at(filename, frame.f_lineno)[-1:]
            if any(map(_goes_through_a_set, (node for each in statement for node in ast.walk(each)))):
                self._note("it goes through a set, whose order of strings differs from run to run")

    def _initialising(self, frame: FrameType) -> OnReturn | None:
        """What a model's weights draw does not reach the data."""
        return self._initialised if "torch" in self._unseeded and not self._has_moved("torch") else None

    def _initialised(self, frame: FrameType, result: Any) -> None:
        self._unseeded["torch"] = state_digest(global_generators()["torch"])

    def _constructing(self, frame: FrameType) -> OnReturn | None:
        made = frame.f_locals.get("self")
        is_wanted = hasattr(type(made), "__getitem__") or hasattr(type(made), "__iter__")
        return (
            self._constructed
            if is_wanted and len(self._when_made) < _MAX_DATASETS and not self.context.is_loading
            else None
        )

    def _constructed(self, frame: FrameType, result: Any) -> None:
        self._when_made[id(frame.f_locals.get("self"))] = self._so_far()

    def iteration_starts(self, loader: Any) -> None:
        key = self.session.reader.loader
        if key in self._started:
            return
        self._started.add(key)
        samplers = list(samplers_of(loader))
        is_plain = all(type(each).__module__.startswith("torch.") for each in samplers)
        has_own_list = not is_plain or any("indices" in attributes_of(each) for each in samplers)
        made = self._when_made.get(id(loader if has_own_list else loader.dataset), self._when_made.get(id(loader)))
        event = self._events.setdefault(key, ChanceSeen())
        event.in_data = self._so_far() if made is None else made
        if is_plain and not is_stream(loader.dataset):
            self._with_known_order.add(key)
            if not any(map(_has_own_order, samplers)):
                event.in_order = event.in_order or (
                    "nothing seeds torch" if "torch" in self._unseeded else self._reason
                )
        if any(attributes_of(each).get("generator") is not None for each in samplers):
            event.in_order = event.in_order or self._reason  # Its seed may be the clock's.
        if not getattr(loader, "in_order", True):
            event.in_order = "its batches come as they are ready"
        self.log.revise(event)

    def _in_globals(self) -> str:
        """A worker's generators are all seeded from torch's."""
        return "nothing seeds torch" if "torch" in self._unseeded else self._so_far()

    def received(self, batch: Any, rows: Rows) -> None:
        """For a loader that is no DataLoader, and for a sampler that has drawn from Python or numpy by now."""
        key = self.session.reader.loader
        self._batches[key] += 1
        if self._batches[key] not in (1, DETAILED_BATCHES // 4, DETAILED_BATCHES):
            return
        event = self._events.setdefault(key, ChanceSeen())
        if key not in self._started and self._batches[key] == 1:
            event.in_data = self._so_far()
        event.in_draws = event.in_draws or self._in_globals()
        if key not in self._with_known_order:
            event.in_order = event.in_order or event.in_draws
        self.log.revise(event)


def _has_own_order(sampler: Any) -> bool:
    is_fixed = any(is_a(sampler, "torch.utils.data", name) for name in ("DistributedSampler", "SequentialSampler"))
    return is_fixed or attributes_of(sampler).get("generator") is not None


def _goes_through_a_set(node: ast.AST) -> bool:
    if isinstance(node, (ast.For, ast.comprehension)):
        return _is_set(node.iter)
    return isinstance(node, ast.Call) and called_name(node) in _ORDERING and any(map(_is_set, node.args[:1]))


def _is_set(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_set(node.left)
    return isinstance(node, ast.Call) and called_name(node) == "set"
