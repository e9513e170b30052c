"""Changes to a project that keep its behaviour. Each takes the modules by path, and changes them in place."""

import ast
import builtins
import copy
from pathlib import PurePosixPath

from loadaudit.rules import knowledge

# Names that a rule which trusted names would take for evidence.
MISLEADING = ["clean", "log_error", "get_info", "close_all", "restore", "shard", "worker", "collate", "Loader", "Error"]
LIBRARY_WORDS = {"run", "next", "epoch", "setUp", "tearDown", *knowledge.LOADER_PARAMETERS}.union(
    *(each.words for each in vars(knowledge).values() if isinstance(each, knowledge.Names)), dir(builtins)
)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def everything(modules, *kinds):
    return [node for tree in modules.values() for node in ast.walk(tree) if isinstance(node, kinds)]


def fresh(dice):
    return f"{dice.choice(MISLEADING)}_{dice.randrange(10**6)}"


def statement(text):
    return ast.parse(text).body[0]


def load(name):
    return ast.Name(name, ast.Load())


def rename(modules, dice):
    """Gives the project's functions, classes, methods, fields and variables new names."""
    own = {node.name for node in everything(modules, ast.ClassDef, *FUNCTIONS)}
    own |= {node.arg for node in everything(modules, ast.arg)}
    own |= {node.id for node in everything(modules, ast.Name) if isinstance(node.ctx, ast.Store)}
    fixed = {node.arg for node in everything(modules, ast.keyword)}
    fixed |= {str(node.value).lstrip("-").replace("-", "_") for node in everything(modules, ast.Constant)}
    fixed |= {node.name for node in everything(modules, ast.ExceptHandler)}
    fixed |= {name for node in everything(modules, ast.Global, ast.Nonlocal) for name in node.names}
    for node in everything(modules, ast.Import, ast.ImportFrom):
        from_outside = not getattr(node, "level", 0)
        fixed |= {word for each in node.names if from_outside for word in (*each.name.split("."), each.asname)}
    for node in everything(modules, ast.Attribute):
        is_own = isinstance(node.value, ast.Name) and node.value.id == "self"
        own |= {node.attr} if is_own and isinstance(node.ctx, ast.Store) else set()
        fixed |= set() if is_own else {node.attr}
    fixed |= LIBRARY_WORDS | {PurePosixPath(path).stem for path in modules}
    new = {name: fresh(dice) for name in sorted(own - fixed) if not name.startswith("__")}
    for node in everything(modules, ast.AST):
        for field in ("id", "arg", "attr", "name"):
            if getattr(node, field, None) in new:
                setattr(node, field, new[getattr(node, field)])


def alias_imports(modules, dice):
    """Imports everything under another name."""
    for path, tree in modules.items():
        only = {path: tree}
        rebound = {node.arg for node in everything(only, ast.arg)}
        rebound |= {node.id for node in everything(only, ast.Name) if isinstance(node.ctx, ast.Store)}
        imports = [alias for node in everything(only, ast.Import, ast.ImportFrom) for alias in node.names]
        rebound |= {alias.name.partition(".")[0] for alias in imports if "." in alias.name and not alias.asname}
        others = {other: each for other, each in modules.items() if other != path}
        rebound |= {node.name for node in everything(others, ast.alias)}
        rebound |= {node.attr for node in everything(others, ast.Attribute)}
        new = {}
        for alias in imports:
            name = alias.asname or alias.name
            if name not in rebound and "." not in name:
                alias.asname = new.setdefault(name, fresh(dice))
        for node in everything(only, ast.Name):
            node.id = new.get(node.id, node.id)


def alias_caught_classes(modules, dice):
    """Names the built-in classes that a handler catches with a constant."""
    for tree in modules.values():
        for handler in everything({"": tree}, ast.ExceptHandler):
            names = [each.id for each in ast.walk(handler.type) if isinstance(each, ast.Name)] if handler.type else [""]
            if all(hasattr(builtins, name) for name in names):
                name = fresh(dice)
                tree.body.insert(0, statement(f"{name} = ({', '.join(names)},)"))
                handler.type = load(name)


def options_into_dict(modules, dice):
    """Passes a loader's constant options with `**`."""
    for tree in modules.values():
        for call in everything({"": tree}, ast.Call):
            moved = [
                each for each in call.keywords if each.arg == "num_workers" and isinstance(each.value, ast.Constant)
            ]
            if moved:
                name = fresh(dice)
                tree.body.insert(0, statement(f"{name} = dict(num_workers={moved[0].value.value})"))
                call.keywords = [*(each for each in call.keywords if each not in moved), ast.keyword(None, load(name))]


def extract_helpers(modules, dice):
    """Moves the bodies of some functions and methods into helpers, to which they hand over."""
    tops = [
        *modules.values(),
        *(node for tree in modules.values() for node in tree.body if isinstance(node, ast.ClassDef)),
    ]
    for home in tops:
        for function in [each for each in home.body if isinstance(each, ast.FunctionDef)]:
            taken, nodes = function.args, list(ast.walk(function))
            is_special = function.decorator_list or taken.vararg or taken.kwarg or taken.kwonlyargs
            if (
                is_special
                or function.returns
                or any(getattr(node, "id", "") == "super" for node in nodes)
                or dice.random() < 0.5
            ):
                continue
            if function.name == "__init__" and any(isinstance(node, ast.Return) for node in nodes):
                continue
            helper = copy.deepcopy(function)
            helper.name, helper.args.defaults = fresh(dice), []
            names = [each.arg for each in taken.args]
            callee = f"{names.pop(0)}.{helper.name}" if isinstance(home, ast.ClassDef) else helper.name
            own = [node for each in function.body if not isinstance(each, FUNCTIONS) for node in ast.walk(each)]
            kinds = {type(node) for node in own}
            verb = "yield from" if kinds & {ast.Yield, ast.YieldFrom} else "return" if ast.Return in kinds else ""
            function.body = statement(f"def f(): {verb} {callee}({', '.join(names)})").body
            home.body.insert(home.body.index(function), helper)


def move_to_base_classes(modules, dice):
    """Moves some methods of each class up, into a new base class or a mixin."""
    for tree in modules.values():
        for cls in [each for each in tree.body if isinstance(each, ast.ClassDef)]:
            methods = [each for each in cls.body if isinstance(each, ast.FunctionDef) and "super" not in ast.dump(each)]
            if moved := [each for each in methods if dice.random() < 0.5]:
                base = statement(f"class {fresh(dice)}: pass")
                base.body, cls.body = moved, [each for each in cls.body if each not in moved] or [ast.Pass()]
                base.bases, kept = ([], cls.bases) if dice.random() < 0.5 else (cls.bases, [])
                cls.bases = [load(base.name), *kept]
                tree.body.insert(tree.body.index(cls), base)


def move_to_another_module(modules, dice):
    """Moves some functions and classes that need only imports into a new module, and imports them from there."""
    for path, tree in list(modules.items()):
        imports = [each for each in tree.body if isinstance(each, (ast.Import, ast.ImportFrom))]
        imports = [each for each in imports if "dill" not in ast.dump(each)]
        rest = {path: ast.Module([each for each in tree.body if each not in imports], [])}
        defined = {getattr(each, "name", None) for each in tree.body}
        for each in rest[path].body:
            if not isinstance(each, (ast.ClassDef, *FUNCTIONS)):
                defined |= {getattr(node, "id", None) or getattr(node, "name", None) for node in ast.walk(each)}
        moved = [
            each
            for each in tree.body
            if isinstance(each, (ast.ClassDef, *FUNCTIONS))
            and not {node.id for node in everything({"": each}, ast.Name)} & defined - set(dir(builtins))
            and dice.random() < 0.5
        ]
        if moved:
            stem = f"part_{dice.randrange(10**6)}"
            modules[str(PurePosixPath(path).with_stem(stem))] = ast.Module([*copy.deepcopy(imports), *moved], [])
            tree.body = [each for each in tree.body if each not in moved]
            tree.body.insert(0, statement(f"from .{stem} import {', '.join(each.name for each in moved)}"))


def nest(modules, dice):
    """Puts each function's body in a block that always runs."""
    for node in everything(modules, ast.FunctionDef):
        if len(node.body) > 1:
            node.body = [ast.With([ast.withitem(load("context"))], node.body)]


def original_line(tree, text, line):
    """The line of the case from which a line of the refactored text came."""
    pairs = zip(ast.walk(tree), ast.walk(ast.parse(text)), strict=True)
    kinds = (ast.stmt, ast.ExceptHandler)
    return next(old.lineno for old, new in pairs if isinstance(new, kinds) and new.lineno == line)


def written(tree):
    return ast.unparse(ast.fix_missing_locations(tree))


ALL = [
    rename,
    alias_imports,
    alias_caught_classes,
    options_into_dict,
    extract_helpers,
    move_to_base_classes,
    move_to_another_module,
    nest,
]
