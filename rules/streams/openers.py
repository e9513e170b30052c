"""Which calls open a stream, and which iterables yield open ones."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.knowledge import Names
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import (
    Call,
    Expression,
    Frame,
    Function,
    Instance,
    Member,
    Value,
    constant_of,
    made_at,
    made_by,
)
from loadaudit.rules.syntax.scope import Scope, last_word, path_of, receiver_of


@remembered
def openers(model: Model) -> Names:
    """The table's openers, and those of the `openers` setting."""
    return knowledge.OPENERS | Names(" ".join(model.options.openers))


def is_stream(model: Model, value: Value) -> bool:
    """Whether the value is a stream with a descriptor of its own."""
    if not isinstance(value, Call) or value.name not in openers(model):
        return False
    if isinstance(value.callee, Member):
        return not isinstance(value.callee.owner, Instance)  # A path, a file system or an archive.
    if value.name in knowledge.PIPES:
        return any("subprocess.PIPE" in model.given(value, end) for end in knowledge.PIPE_ENDS)
    return not _borrows(model, value)


def _borrows(model: Model, call: Call) -> bool:
    """A reader over a stream that something else opened holds no descriptor of its own."""
    if any(each.arg in knowledge.BORROWING_KEYWORDS for each in call.node.keywords):
        return True
    if not call.node.args or call.name.startswith(("os.", "mmap.")):
        return False
    source = call.node.args[0]
    if isinstance(source, ast.Call) and last_word(source.func) == "cast":
        source = source.args[-1]
    methods = (
        each for each in call.frame.scope.calls if (on := receiver_of(each)) and path_of(on) == path_of(source) != ""
    )
    if call.name != "open" and any(
        last_word(each.func) in (knowledge.CLOSERS | knowledge.READS).words for each in methods
    ):
        return True
    names = [made_by(each) for each in model.values(source, call.frame) if getattr(each, "node", None) is not call.node]
    return bool(names) and all(name in knowledge.IN_MEMORY or name in knowledge.OPENERS for name in names)


def is_for_writing(model: Model, opened: Call) -> bool:
    modes = map(constant_of, model.given(opened, "mode", 0 if opened.name == ".open" else 1))
    return any(isinstance(mode, str) and mode[:1] in "wax" and "+" not in mode for mode in modes)


def opened_by(model: Model, node: ast.Call, frame: Frame, part: ast.expr | None = None) -> Value | None:
    """The fresh stream that the call gives: directly, through a helper, or inside a reader class of the project.

    With `part`, it is looked for in that item of the call's result.
    """
    for call in model.calls(node, frame):
        own = call.callee.scope if isinstance(call.callee, Function) else call.callee
        if isinstance(own, Scope) and own.name in knowledge.names(" ".join(model.options.openers)).words:
            return call
    for value in model.values(part or node, frame):
        is_open = is_stream(model, value) or (isinstance(value, Instance) and closing_methods(model, value))
        if is_open and made_at(value, node) and not _is_kept_elsewhere(model, value, node):
            return value
    return None


@remembered
def closing_methods(model: Model, reader: Instance) -> set[str]:
    """For an object whose constructor opens a stream: the methods that close it."""
    methods = [each for each in model.methods(reader.cls) if each.name not in CONSTRUCTORS]
    if not any(each.mentions(*knowledge.CLOSERS.words) for each in methods):
        return set()
    held = (each for values in model.held(reader).values() for each in values)
    own = [each for each in held if isinstance(each, Call) and is_stream(model, each) and _is_opened_by(each, reader)]
    closers = []
    for method in methods if own else ():
        frames = with_helpers(model, [model.frame(method, reader)], 1)
        calls = (call for frame in frames for call in model.calls_in(frame, knowledge.CLOSERS))
        closers += (
            [method] if any(isinstance(call.callee, Member) and call.callee.owner in own for call in calls) else []
        )
    # A reader that closes itself while it is read looks after its own stream.
    is_self_closing = any(each.yields or each.name == "__next__" for each in closers)
    return set() if is_self_closing else {each.name for each in closers} - {"__del__"}


def _is_opened_by(stream: Call, reader: Instance) -> bool:
    return any(step.frame.receiver in (reader, reader.cls) for step in (stream, *stream.frame.chain))


def _is_kept_elsewhere(model: Model, value: Value, node: ast.Call) -> bool:
    """Whether a helper returns a stream that its object or a cache goes on owning."""
    made = value.call if isinstance(value, Instance) else value
    assert isinstance(made, Call)
    for step in (made, *made.frame.chain):
        if step.node is node:
            break
        helper = step.frame.scope
        if any(last_word(each) not in ("staticmethod", "classmethod") for each in helper.decorators):
            return True
        kept = [
            given
            for target, given in helper.assignments
            if not isinstance(target, ast.Name) or target.id in helper.outer_names
        ]
        kept += [
            each
            for call in model.calls_in(step.frame, knowledge.ADDS_ITEM | knowledge.ADOPTERS)
            for each in call.node.args
        ]
        if value in model.each(kept, step.frame):
            return True
    return False


def opens_in(model: Model, scope: Scope) -> Iterator[tuple[ast.Call, Value]]:
    """What the scope opens, other than as the subject of a `with`."""
    frame, unheld = model.frame(scope), {*scope.managed, *scope.expressions}
    for node in scope.calls:
        if node not in unheld and (stream := opened_by(model, node, frame)) is not None:
            yield node, stream


def holds_stream(model: Model, value: Value) -> bool:
    """Whether the value is an open stream, or a tuple or dict with one in it."""
    is_record = isinstance(value, Expression) and isinstance(value.node, (ast.Tuple, ast.Dict))
    return any(is_stream(model, each) for each in (value, *(model.items(value, ANY_KEY) if is_record else ())))


def stores_streams(model: Model, container: ast.expr, frame: Frame) -> bool:
    filled = filter(is_container, model.values(container, frame))
    return any(holds_stream(model, item) for item in model.items_of(filled, ANY_KEY))


def yields_streams(model: Model, node: ast.expr, frame: Frame, depth: int = 10) -> bool:
    return any(_yields_streams(model, value, depth) for value in model.values(node, frame))


def _yields_streams(model: Model, value: Value, depth: int) -> bool:
    match value:
        case Expression(ast.GeneratorExp() | ast.ListComp()):
            return any(holds_stream(model, item) for item in model.items(value))
        case Call(callee=Function(generator)):
            is_managed = generator.tries or generator.managed or generator.mentions(*knowledge.CLOSERS.words)
            return not is_managed and any(holds_stream(model, item) for item in model.items(value))
        case Call(callee="map", node=ast.Call(args=[mapped, *_])):
            return any(name in knowledge.OPENERS for name in model.library_names(mapped, value.frame))
        case Call(callee=callee) if depth:
            # psutil and fsspec have an `open_files` too.
            if value.name in knowledge.STREAM_PIPES and knowledge.DATAPIPE_MODULES.search(
                value.frame.scope.source.text
            ):
                return True
            if value.name in knowledge.PASSES_ITEMS_ON:
                sources = [callee.owner] if isinstance(callee, Member) else model.each(value.node.args, value.frame)
                return any(_yields_streams(model, each, depth - 1) for each in sources)
    return False
