"""Which calls open a stream, and which iterables yield open ones."""

from __future__ import annotations

import ast
import re

from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope, last_word
from loadaudit.rules.analysis.symbols import Literal, Made, Member, Parameter, Symbol, argument, word_of

# `with` gives the same object for these, and closes it.
CONTEXT_MANAGERS = {
    "open", "io.open", "io.FileIO", "os.fdopen", "os.popen", "codecs.open", "gzip.open", "gzip.GzipFile", "bz2.open",
    "bz2.BZ2File", "lzma.open", "lzma.LZMAFile", "tarfile.open", "tarfile.TarFile", "tarfile.TarFile.open",
    "zipfile.ZipFile", "wave.open", "shelve.open", "dbm.open", "mmap.mmap", "socket.socket", "socket.create_connection",
    "tempfile.TemporaryFile", "tempfile.NamedTemporaryFile", "urllib.request.urlopen", "av.open", "h5py.File",
    "lmdb.open", "netCDF4.Dataset", "pyarrow.OSFile", "pyarrow.memory_map", "pyarrow.parquet.ParquetFile",
    "rarfile.RarFile", "rasterio.open", "smart_open.open", "soundfile.SoundFile", "tables.open_file",
    "tifffile.TiffFile", "zstandard.open", "lz4.frame.open", "pandas.HDFStore", "jsonlines.open", "blobfile.BlobFile",
}  # fmt: skip
OPENERS = CONTEXT_MANAGERS | {"os.open", "sqlite3.connect", "cv2.VideoCapture"}
# Reading these moves no offset that forked workers would share.
POSITIONLESS = {"mmap.mmap", "lmdb.open", "pyarrow.memory_map", "pyarrow.parquet.ParquetFile"}
_WORDS = {dotted.rpartition(".")[2] for dotted in OPENERS}
_STREAM_PIPES = {
    "FileOpener", "FSSpecFileOpener", "IoPathFileOpener", "HttpReader", "TarArchiveLoader", "ZipArchiveLoader",
    "open_files", "open_files_by_fsspec", "open_files_by_iopath", "load_from_tar", "load_from_zip", "load_from_rar",
    "load_from_xz", "load_from_bz2", "read_from_http",
}  # fmt: skip
_DATAPIPES = re.compile("datapipes|torchdata|DataPipe")
_KEEP_ITEMS = {
    "shuffle",
    "sharding_filter",
    "header",
    "filter",
    "cycle",
    "prefetch",
    "iter",
    "list",
    "islice",
    "enumerate",
}


def opener_of(names: Names, call: ast.Call, scope: Scope) -> str | None:
    """The dotted name of the opener that the call runs, directly or through a helper that returns its result."""
    extra = names.project.options.openers
    word = scope.spelled(call.func)
    if word not in _WORDS and not any(dotted.rpartition(".")[2] == word for dotted in extra):
        if not _may_be_helper(call, scope):
            return None
    elif own := [
        dotted for dotted in extra for each in names.functions(call.func, scope) if _is_named(names, each, dotted)
    ]:
        return own[0]
    return next(filter(None, (opened_by(names, symbol) for symbol in names.resolve(call, scope))), None)


def _is_named(names: Names, function: Scope, dotted: str) -> bool:
    definition = function.parent if function.name == "__init__" and function.parent else function
    return dotted.rpartition(".")[2] == definition.name


def _may_be_helper(call: ast.Call, scope: Scope) -> bool:
    """A function or method of the project that returns a fresh stream, not one that it keeps."""
    root = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    binder = scope.binder(root.id) if isinstance(root, ast.Name) else None
    if binder is None or not isinstance(root, ast.Name):
        return False
    is_ours = root.id == binder.receiver or not binder.is_function
    return is_ours or any(not isinstance(each.value, ast.Call) and each.value for each in binder.bindings[root.id])


def opened_by(names: Names, symbol: Symbol) -> str | None:
    if not isinstance(symbol, Made) or symbol.call is None:
        return None
    match symbol.by:
        case str(dotted) if dotted in OPENERS or dotted in names.project.options.openers:
            return None if _wraps_stream(names, symbol.call, symbol.scope, dotted) else dotted
        case Member(name="open", owner=Parameter() | Member() | Made() | Literal()):
            return ".open"  # A path, a file system or an archive.
    return None


def _wraps_stream(names: Names, call: ast.Call, scope: Scope, opener: str) -> bool:
    """A reader over a stream that something else opened holds no descriptor of its own."""
    if argument(call, "fileobj") or argument(call, "fp") or argument(call, "closefd"):
        return True
    source = call.args[0] if call.args and not opener.startswith(("os.", "mmap.")) else None
    if isinstance(source, ast.Call) and last_word(source.func) == "cast":
        source = source.args[-1]
    if source is None:
        return False
    if isinstance(source, ast.Name) and opener != "open":
        methods = [
            c.func for c in scope.calls if isinstance(c.func, ast.Attribute) and last_word(c.func.value) == source.id
        ]
        if any(method.attr in ("close", "autoclose", "read", "seek") for method in methods):
            return True
    made = [symbol for symbol in names.resolve(source, scope) if isinstance(symbol, Made) and symbol.call is not call]
    return any(each.by in ("io.BytesIO", "io.StringIO") or each.by in CONTEXT_MANAGERS for each in made)


def is_kept_elsewhere(names: Names, call: ast.Call, scope: Scope) -> bool:
    """Whether a helper returns a stream that its object or a cache goes on owning."""
    return any(
        helper.stores
        or helper.outer_names
        or helper.decorators - {"staticmethod", "classmethod"}
        or any(isinstance(value, (ast.Attribute, ast.Subscript)) for value in helper.returns)
        for helper in names.functions(call.func, scope)
    )


def stores_streams(names: Names, container: ast.expr, scope: Scope) -> bool:
    """Whether the container is a field of the scope's class that open streams are put into."""
    bindings = (
        scope.owner.fields.get(container.attr, []) if scope.owner and isinstance(container, ast.Attribute) else []
    )
    filled = [each for each in bindings if isinstance(each.value, (ast.List, ast.ListComp, ast.DictComp))]
    items = (item for each in filled for symbol in names.bound(each) for item in names.items(symbol))
    return any(holds_stream(names, item) for item in items)


def holds_stream(names: Names, symbol: Symbol) -> bool:
    """Whether the value is an open stream, or a tuple or dict with one in it."""
    parts = (
        names.items(symbol) if isinstance(symbol, Literal) and isinstance(symbol.node, (ast.Tuple, ast.Dict)) else []
    )
    return any(opened_by(names, each) for each in (symbol, *parts))


def yields_streams(names: Names, expression: ast.expr, scope: Scope) -> bool:
    return any(_yields_streams(names, symbol) for symbol in names.resolve(expression, scope))


def _yields_streams(names: Names, symbol: Symbol, depth: int = 0) -> bool:
    match symbol:
        case Literal(node=ast.GeneratorExp() | ast.ListComp()):
            return any(holds_stream(names, item) for item in names.items(symbol))
        case Made(by=Scope(is_function=True) as function):
            values = [each.value for each in function.yields if isinstance(each, ast.Yield) and each.value]
            managed = function.tries or any(isinstance(node, ast.With) for node in ast.walk(function.node))
            return not managed and any(
                holds_stream(names, s) for value in values for s in names.resolve(value, function)
            )
        case Made(by="map", call=ast.Call(args=[mapped, *_])):
            return bool(names.external(mapped, symbol.scope) & OPENERS)
        case Made(by=by, call=ast.Call(args=given)) if depth < 10:
            word = word_of(by)
            sources = (
                [by.owner]
                if isinstance(by, Member)
                else [s for each in given for s in names.resolve(each, symbol.scope)]
            )
            # psutil and fsspec have an `open_files` too.
            is_pipe = word in _STREAM_PIPES and _DATAPIPES.search(symbol.scope.source.text)
            return bool(is_pipe) or (word in _KEEP_ITEMS and any(_yields_streams(names, s, depth + 1) for s in sources))
    return False


def opens_stream(names: Names, scope: Scope) -> bool:
    """The cheap test, on `ast`: whether the scope opens anything other than as the subject of a `with`."""
    key = ("opens", scope)
    if key not in names.project.memo:
        unheld = {*scope.managed, *scope.expressions}
        names.project.memo[key] = any(opener_of(names, call, scope) for call in scope.calls if call not in unheld)
    return bool(names.project.memo[key])
