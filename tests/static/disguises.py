"""Changes to a module that keep its meaning."""

import ast
import re


def renamed(tree, dice):
    """Gives the local variables and positional-only uses of each top-level function new names."""
    keywords = {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword)}
    tops = [*tree.body, *(member for node in tree.body if isinstance(node, ast.ClassDef) for member in node.body)]
    for function in (node for node in tops if isinstance(node, ast.FunctionDef)):
        nodes = list(ast.walk(function))
        own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        own |= {node.arg for node in nodes if isinstance(node, ast.arg)} - keywords
        new = {name: f"v{dice.randrange(10**6)}" for name in sorted(own)}
        for node in nodes:
            if isinstance(node, ast.Name):
                node.id = new.get(node.id, node.id)
            elif isinstance(node, ast.arg):
                node.arg = new.get(node.arg, node.arg)
    return tree


def aliased(tree, dice):
    """Imports everything under another name."""
    rebound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    rebound |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imports = [
        alias for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom)) for alias in node.names
    ]
    rebound |= {alias.name.partition(".")[0] for alias in imports if "." in alias.name and not alias.asname}
    new = {}
    for alias in imports:
        name = alias.asname or alias.name
        if name not in rebound and "." not in name:
            alias.asname = new.setdefault(name, f"m{dice.randrange(10**6)}")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = new.get(node.id, node.id)
    return tree


def nested(tree, dice):
    """Puts each function's body, and then the whole module, in a block that always runs."""
    for node in [each for each in ast.walk(tree) if isinstance(each, (ast.FunctionDef, ast.Module))]:
        if len(node.body) > 1:
            node.body = [ast.With([ast.withitem(ast.Name("context", ast.Load()))], node.body)]
    return tree


def reformatted(text, dice):
    indent = dice.choice(["\t", "  ", "        "])
    lines = [re.sub("^(    )+", lambda match: indent * (len(match[0]) // 4), line) for line in text.split("\n")]
    lines = [line + dice.choice(["", "", "  # why", "\n"]) for line in lines]
    return "\n".join(lines).replace("\n", dice.choice(["\n", "\r\n"]))


ALL = [renamed, aliased, nested]
