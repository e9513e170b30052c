"""Write settings at the call that decides them, or name the flag or the configuration that does."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from loadaudit.auditor.check.fixing import Fixed
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.tune.sharing import Sharing
from loadaudit.auditor.tune.source_files import SourceFile
from loadaudit.auditor.tune.subject import THREAD_VARIABLES, THREADS, Settings
from loadaudit.auditor.verify.crossings import line_of
from loadaudit.rules import knowledge
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.values import Expression
from loadaudit.rules.syntax.notebook import is_notebook
from loadaudit.rules.syntax.scope import Binding, Scope, operands
from loadaudit.rules.tuning import settings as sources
from loadaudit.rules.tuning.calls import Link, as_called, links_of
from loadaudit.rules.tuning.program import Program
from loadaudit.runtime.origins import USER, Frame, Stack, installed_package, users_of

_DEFAULTS = {"num_workers": "0", "prefetch_factor": "None", "persistent_workers": "False", "pin_memory": "False"}


class _LeftToTheUser(Exception):
    """The message says what to do."""


class Editor:
    """Use it inside `on_deep_stack`. A `depth` counts the callers outwards from the loader's constructor."""

    def __init__(self, program: Program, made: Stack, ran: Sequence[str], is_factory: bool = False) -> None:
        """`ran` are the user's files that the run has imported."""
        self._program, self._model, self._made = program, program.model, made
        self._frames = users_of(made)
        lines = [line_of(each) for each in self._frames]
        self._links = links_of(program, lines)
        self._sharing = Sharing(program, lines, self._links, ran, is_factory)
        self._files: dict[str, SourceFile] = {}
        self.changes: list[str] = []
        self.written: Settings = {}
        """Any other setting is the user's to make."""

    def apply(self, settings: Settings) -> list[Fixed]:
        for name, value in sorted(settings.items(), key=lambda pair: pair[0] != "num_workers"):
            try:
                self.changes.append(self._write(name, value))
                self.written[name] = value
            except _LeftToTheUser as instruction:
                self.changes.append(str(instruction))
        edited = (Fixed(each.path, each.before, each.after()) for each in self._files.values())
        return [each for each in edited if each.before != each.after]

    def _write(self, name: str, value: int | bool) -> str:
        if name == THREADS:
            variables = ", ".join(f"{each}=1" for each in THREAD_VARIABLES)
            raise _LeftToTheUser(f"set {variables} in the job's environment")
        if self._made[0].origin != USER:
            raise _LeftToTheUser(_in_library(self._made[0], name, value))
        if not self._links or any(is_notebook(each.path) for each in self._frames):
            raise _LeftToTheUser(f"pass {name}={value} to the loader that {self._place(0)} makes")
        return self._set(0, name, _position_in_loader(name), name, value)

    def _place(self, depth: int) -> str:
        return f"{shown(self._frames[depth].path)}:{self._frames[depth].line}"

    def _file(self, scope: Scope) -> SourceFile:
        if scope.source.path not in self._files:
            self._files[scope.source.path] = SourceFile(scope.source)
        return self._files[scope.source.path]

    def _set(self, depth: int, keyword: str, position: int | None, name: str, value: int | bool) -> str:
        """At that depth the setting `name` goes by `keyword`. Nothing is edited unless all the way out can be."""
        link, place = self._links[depth], self._place(depth)
        found = self._model.argument(link.call, keyword, position)
        if any(each.node is UNSEEN for each in found):
            return self._set_behind_spread(depth, keyword, name, value)
        given = found[0] if found else None
        if given and (parameter := _parameter(link, given)) and self._is_decided_by_caller(depth, parameter, given):
            return self._set_parameter(depth, parameter, name, value)
        for each in found:
            if not self._is_own_choice(depth, each):
                source = as_called(self._program, self._links[depth:], each)
                raise _LeftToTheUser(self._name_source(source, place, value))
        if why := self._sharing.why_it_repeats(depth):
            raise _LeftToTheUser(f"pass {keyword}={value} at {place}, for this loader alone: {why}")
        if why := self._sharing.why_shared(depth):
            return self._through_helper(depth, keyword, given, name, value, why)
        text = self._guarded(depth, name, str(value))
        is_plain = given is not None and given.node in operands(link.node) and text == str(value)
        if given and is_plain and (constant := sources.private_constant(self._model, link.scope, given.node)):
            self._file(link.scope).replace_constant(constant, text)
            return f"{place}: {ast.unparse(given.node)} = {text}"
        self._pass(link, keyword, text, given)
        return f"{place}: {keyword}={text}"

    def _pass(self, link: Link, keyword: str, text: str, given: Expression | None) -> None:
        file, spreads = self._file(link.scope), [each.value for each in link.node.keywords if each.arg is None]
        if given and given.node in operands(link.node):
            file.set_argument(link.node, keyword, text, given.node)
        elif spreads:
            holders = [each for each in spreads if sources.may_hold(self._model, link.scope, each, keyword)]
            file.set_in_spread(link.node, (holders or spreads)[-1], keyword, text)
        else:
            file.set_argument(link.node, keyword, text, None)

    def _is_decided_by_caller(self, depth: int, parameter: Binding, given: Expression) -> bool:
        """A number that the helper also uses for something else is not changed for the loader's sake."""
        return sources.count_reads(parameter) == 1 or not self._is_own_choice(depth, given)

    def _is_own_choice(self, depth: int, given: Expression) -> bool:
        return sources.is_codes_own_choice(self._model, as_called(self._program, self._links[depth:], given))

    def _set_parameter(self, depth: int, parameter: Binding, name: str, value: int | bool) -> str:
        function, keyword = parameter.scope, parameter.name
        if depth + 1 < len(self._links):
            positional = function.parameters[1:] if function.receiver else function.parameters
            return self._set(
                depth + 1, keyword, positional.index(keyword) if keyword in positional else None, name, value
            )
        defaults = self._model.default(function, keyword, self._model.frame(function))
        is_literal = bool(defaults) and isinstance(defaults[0].node, ast.Constant)
        if not (is_literal and self._sharing.is_called_bare(depth)):
            raise _LeftToTheUser(f"pass {keyword}={value} to `{function.name}`, which {self._place(depth)} passes on")
        self._file(function).replace_constant(defaults[0].node, str(value))
        return f"{self._place(depth)}: {keyword}={value}"

    def _set_behind_spread(self, depth: int, keyword: str, name: str, value: int | bool) -> str:
        link = self._links[depth]
        spreads = [each.value for each in link.node.keywords if each.arg is None]
        rest = sources.only_binding(link.scope, spreads[0]) if len(spreads) == 1 else None
        own = getattr(getattr(link.scope.node, "args", None), "kwarg", None)
        if rest and own and rest.name == own.arg and sources.count_reads(rest) == 1 and depth + 1 < len(self._links):
            return self._set(depth + 1, keyword, None, name, value)
        options = ast.unparse(spreads[-1]) if spreads else "the arguments"
        raise _LeftToTheUser(f"set {keyword} to {value} in `{options}`, which {self._place(depth)} passes on")

    def _guarded(self, depth: int, name: str, text: str) -> str:
        """torch refuses these two without workers, which a flag may still ask for."""
        if depth or name not in ("persistent_workers", "prefetch_factor"):
            return text
        link = self._links[0]
        counts = self._model.argument(link.call, "num_workers", _position_in_loader("num_workers"))
        if len(counts) != 1 or counts[0].node is UNSEEN or counts[0].frame.scope is not link.scope:
            return text
        if self._is_own_choice(0, counts[0]):
            return text
        count = ast.unparse(counts[0].node)
        if not isinstance(counts[0].node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)):
            count = f"({count})"
        if name == "prefetch_factor":
            return f"{text} if {count} else None"
        return f"{count} > 0" if text == "True" else f"{text} and {count} > 0"

    def _through_helper(
        self, depth: int, keyword: str, given: Expression | None, name: str, value: int | bool, why: str
    ) -> str:
        """The helper gets a parameter whose default keeps its other loaders as they are."""
        link = self._links[depth]
        default = repr(self._model.constant(given.node, given.frame)) if given else self._default(depth, keyword, name)
        is_taken = link.scope.binder(keyword) is not None
        if depth + 1 == len(self._links) or is_taken or default == repr(...):
            raise _LeftToTheUser(f"pass {keyword}={value} at {self._place(depth)}, for this loader alone: {why}")
        change = self._set(depth + 1, keyword, None, name, value)
        self._pass(link, keyword, self._guarded(depth, name, keyword), given)
        self._file(link.scope).add_parameter(link.scope, keyword, default)
        return change

    def _default(self, depth: int, keyword: str, name: str) -> str:
        """What the call at that depth gives by leaving the keyword out."""
        for inner in range(depth - 1, -1, -1):
            link = self._links[inner]
            own = self._model.default(link.scope, keyword, self._model.frame(link.scope))
            own = own or [each for each in self._model.argument(link.call, keyword) if each.node is not UNSEEN]
            if own:
                return repr(self._model.constant(own[0].node, own[0].frame))
        return _DEFAULTS[name]

    def _name_source(self, given: Expression, place: str, value: int | bool) -> str:
        if flag := sources.flag_behind(self._program, given):
            return f"run with {flag}{'' if value is True else f' {value}'}, which {place} passes on"
        return f"set `{sources.source_text(given)}` to {value}, which {place} passes on"


def _parameter(link: Link, given: Expression) -> Binding | None:
    """The parameter of the calling function that the argument only passes on."""
    binding = sources.only_binding(given.frame.scope, given.node)
    return binding if binding and binding.value is None and binding.scope is link.scope else None


def _position_in_loader(name: str) -> int | None:
    return knowledge.LOADER_PARAMETERS.index(name) if name in knowledge.LOADER_PARAMETERS else None


def _in_library(frame: Frame, name: str, value: int | bool) -> str:
    package = installed_package(frame.path)
    if package == "transformers":
        return f"set dataloader_{name}={value} in the TrainingArguments"
    return f"have {package}, which makes the loader in `{frame.function}`, pass {name}={value}"
