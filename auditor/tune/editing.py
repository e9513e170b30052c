"""Write settings at the call that decides them, or name the flag or the configuration that does."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import libcst as cst
import libcst.matchers as m

from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.tune.source_files import SourceFile, argument_for, code_of, with_keyword
from loadaudit.auditor.tune.subject import THREAD_VARIABLES, THREADS, Settings
from loadaudit.runtime.origins import USER, Frame, Stack, installed_package, users_of

# The DataLoader's arguments that can be given by position.
_POSITIONS = {"num_workers": 5, "pin_memory": 7}
_DEFAULTS = {"num_workers": "0", "prefetch_factor": "None", "persistent_workers": "False", "pin_memory": "False"}
_LITERAL = m.Integer() | m.Name("True") | m.Name("False") | m.Name("None")
_NEED_WORKERS = ("persistent_workers", "prefetch_factor")


@dataclass
class Editor:
    made: Stack
    others: Collection[Stack]
    """Where the program's other loaders are made."""
    files: dict[str, SourceFile] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)
    is_complete: bool = True
    """False if some setting is the user's to make."""

    def apply(self, settings: Settings) -> None:
        for name, value in sorted(settings.items(), key=lambda pair: pair[0] != "num_workers"):
            if name == THREADS:
                self._leave(f"set {', '.join(f'{each}=1' for each in THREAD_VARIABLES)} in the job's environment")
            elif self.made[0].origin != USER:
                self._leave(_in_library(self.made[0], name, value))
            else:
                self._set(0, name, _POSITIONS.get(name), name, value)

    def _leave(self, instruction: str) -> None:
        self.changes.append(instruction)
        self.is_complete = False

    def _file(self, frame: Frame) -> SourceFile:
        if frame.path not in self.files:
            self.files[frame.path] = SourceFile(frame.path)
        return self.files[frame.path]

    def _call_at(self, depth: int) -> cst.Call | None:
        frames = users_of(self.made)
        if depth >= len(frames) or self.made[: depth + 1] != frames[: depth + 1]:
            return None
        callee = frames[depth - 1].function if depth else None
        return self._file(frames[depth]).call_at(frames[depth].line, callee)

    def _is_shared(self, depth: int) -> bool:
        """Whether this call makes other loaders too."""
        frame = self.made[depth]
        in_this_run = any(each != self.made and each[: depth + 1] == self.made[: depth + 1] for each in self.others)
        callers = {frame.path, *(each.path for each in users_of(self.made)[depth : depth + 2])}
        calls = sum(self._file(frame._replace(path=path)).count_calls(frame.function) for path in callers)
        return in_this_run or calls > 1

    def _set(self, depth: int, keyword: str, position: int | None, name: str, value: int | bool) -> None:
        """At the call `depth` callers out from the DataLoader's, where the setting `name` goes by `keyword`."""
        frame, call = self.made[min(depth, len(self.made) - 1)], self._call_at(depth)
        place = f"{shown(frame.path)}:{frame.line}"
        if call is None:
            return self._leave(f"pass {keyword}={value} from {place}; no single call there decides it")
        file, argument = self._file(frame), argument_for(call, keyword, position)
        function, given = file.function_of(call), argument.value if argument else None
        spread = next((each.value for each in call.args if each.star == "**"), None)
        if given is None and spread is not None:
            if function and file.is_keywords_parameter(function, spread) and self._call_at(depth + 1):
                return self._set(depth + 1, keyword, None, name, value)
            options = file.resolve(spread, function)
            if not m.matches(options, m.Dict() | m.Call(m.Name("dict"))):
                return self._leave(f"set {keyword} to {value} in `{code_of(spread)}`, which {place} passes on")
            given = file.entry_of(options, keyword)
            # The dictionary may serve other loaders, and may be given the key later on.
            if file.has_string(keyword) if given is None else m.matches(file.resolve(given, function), _LITERAL):
                file.edit(spread, lambda node: cst.parse_expression(f'{{**{code_of(node)}, "{keyword}": {value}}}'))
                return self.changes.append(f"{place}: {keyword}={value}")
        if isinstance(given, cst.Name) and function and (parameter := file.parameter_of(function, given.value)):
            if self._call_at(depth + 1):
                return self._set(depth + 1, *parameter, name, value)
            given = file.default_of(function, given.value)
            if given is not None and m.matches(given, _LITERAL) and not self._is_shared(depth):
                return self._replace(file, given, cst.parse_expression(str(value)), f"{place}: {parameter[0]}={value}")
            return self._leave(f"pass {parameter[0]}={value} to `{function.name.value}`, at {place}")
        source = file.resolve(given, function) if given is not None else None
        if source is not None and not m.matches(source, _LITERAL) and not file.counts_cores(source):
            return self._leave(self._name_source(file, source, place, value))
        if function and self._is_shared(depth):
            return self._through_helper(depth, function, call, argument, keyword, name, value)
        text = self._guarded(file, call, name, value) if not depth else str(value)
        if (
            source is not given
            and source is not None
            and isinstance(given, cst.Name)
            and file.count_uses(given.value) == 2
        ):
            return self._replace(file, source, cst.parse_expression(text), f"{place}: {given.value} = {text}")
        file.edit(call, lambda node: with_keyword(node, keyword, position, text))
        self.changes.append(f"{place}: {keyword}={text}")
        return None

    def _replace(self, file: SourceFile, old: cst.CSTNode, new: cst.BaseExpression, change: str) -> None:
        file.edit(old, lambda node: new)
        self.changes.append(change)

    def _guarded(self, file: SourceFile, call: cst.Call, name: str, value: int | bool) -> str:
        """torch refuses these two without workers, which a flag may still ask for."""
        workers = argument_for(call, "num_workers", _POSITIONS["num_workers"])
        if name not in _NEED_WORKERS or workers is None or m.matches(workers.value, _LITERAL):
            return str(value)
        count = (
            code_of(workers.value)
            if m.matches(workers.value, m.Name() | m.Attribute() | m.Subscript() | m.Call())
            else f"({code_of(workers.value)})"
        )
        return f"{count} > 0" if name == "persistent_workers" else f"{value} if {count} else None"

    def _through_helper(
        self,
        depth: int,
        helper: cst.FunctionDef,
        call: cst.Call,
        argument: cst.Arg | None,
        keyword: str,
        name: str,
        value: int | bool,
    ) -> None:
        """The helper gets a parameter whose default keeps its other loaders as they are."""
        frame = self.made[depth]
        file = self._file(frame)
        if self._call_at(depth + 1) is None or file.count_uses(keyword, helper) > (argument is not None):
            return self._leave(f"pass {keyword}={value} at {shown(frame.path)}:{frame.line}, for this loader alone")
        default = code_of(file.resolve(argument.value, helper)) if argument else _DEFAULTS[name]
        file.edit(
            call, lambda node: with_keyword(node, keyword, _POSITIONS.get(keyword) if not depth else None, keyword)
        )
        file.add_parameter(helper, keyword, default)
        return self._set(depth + 1, keyword, None, name, value)

    def _name_source(self, file: SourceFile, source: cst.BaseExpression, place: str, value: int | bool) -> str:
        flags = (self._file(frame).flag_for(source) for frame in users_of(self.made))
        if flag := next(filter(None, flags), None):
            return f"run with {flag}{'' if value is True else f' {value}'}, which {place} passes on"
        return f"set `{code_of(source)}` to {value}, which {place} passes on"


def _in_library(frame: Frame, name: str, value: int | bool) -> str:
    package = installed_package(frame.path)
    if package == "transformers":
        return f"set dataloader_{name}={value} in the TrainingArguments"
    return f"have {package}, which makes the loader in `{frame.function}`, pass {name}={value}"
