"""All that the linter knows about libraries. The rules and the gate read it, and hold no names of their own.

A name here is never matched against the project's own functions and classes: the model looks at what those do.
"""

from __future__ import annotations

import builtins
import operator
import re
import sys
from functools import cache

_MAX_ANSWERS = 2000
"""For each table. The same few names are asked about all the time."""


class Names:
    """A set of library names, written with spaces between them.

    `open`, `gzip.open`   exactly this name
    `torch.*.DataLoader`  this last word, anywhere in the package
    `logging.*`           anything in the package or module
    `.close`              this method, on an object whose class is not the project's
    """

    def __init__(self, written: str = "") -> None:
        self._written = written
        entries = written.split()
        self._exact = frozenset(entry for entry in entries if "*" not in entry)
        self._anywhere = frozenset((entry.partition(".")[0], _last(entry)) for entry in entries if ".*." in entry)
        self._packages = tuple({package for package, _ in self._anywhere})
        self._prefixes = tuple(entry[:-1] for entry in entries if entry.endswith("*"))
        self._answers: dict[str, bool] = {}
        self.words = frozenset(map(_last, entries))
        """The last word of each name, from which the gate is derived."""

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        answer = self._answers.get(name)
        if answer is None:
            answer = self._has(name)
            if len(self._answers) < _MAX_ANSWERS:
                self._answers[name] = answer
        return answer

    def _has(self, name: str) -> bool:
        if name in self._exact or name.startswith(self._prefixes):
            return True
        return name.startswith(self._packages) and (name.partition(".")[0], _last(name)) in self._anywhere

    def __or__(self, other: Names) -> Names:
        return _union(self, other)


names = cache(Names)


@cache
def _union(first: Names, second: Names) -> Names:
    """Rules join tables inside their loops, so each union is made once."""
    return names(f"{first._written} {second._written}")


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _each(package: str, words: str) -> str:
    return " ".join(f"{package}.{word}" for word in words.split()) + " "


def _methods(words: str) -> str:
    return _each("", words)


# Python: calls that only pass a value on.

PARTIALS = Names("functools.partial functools.partialmethod")
GIVE_BACK_ARGUMENT = Names(
    "copy.copy copy.deepcopy contextlib.closing contextlib.nullcontext importlib.reload staticmethod classmethod "
    ".enter_context .enter_async_context"
)
GIVE_BACK_RECEIVER = Names(".manual_seed .copy .__enter__")
MODULE_LOOKUPS = Names("importlib.import_module sys.modules.get pytest.importorskip")
MAPPING_MAKERS = Names("dict collections.OrderedDict collections.defaultdict")
NAMESPACES = Names("types.SimpleNamespace argparse.Namespace")
COLLECTORS = Names("list tuple set frozenset sorted collections.deque")
LAZY_VIEWS = Names("iter aiter reversed itertools.islice itertools.cycle tqdm.*.tqdm rich.progress.track ")
SAME_ITEMS = COLLECTORS | LAZY_VIEWS
ITERATOR_TOOLS = LAZY_VIEWS | Names("enumerate zip map filter itertools.* heapq.merge more_itertools.*")
ADVANCES = Names("next anext .__next__ .__anext__")
OLD_ADVANCES = Names(".next")
"""The loaders of torch before 1.13 had this too."""
STARTS_ITERATING = Names("iter enumerate zip")
"""These call `__iter__` at once, where a progress bar waits for the first item."""
TAKES_ITEM = Names(".get .pop .popleft .setdefault")
ADDS_ITEM = Names(_methods("append appendleft add insert setdefault put put_nowait"))
ADDS_ITEMS = Names(".extend .update")
EMPTIES = Names(".clear")
EVICTIONS = Names(".pop .popitem .popleft .clear")
REMOVALS = Names(".remove .discard")
PROPERTIES = Names("property functools.cached_property")
FIELD_DECLARATIONS = Names("dataclasses.field attr.ib attrs.field attr.field pydantic.Field")
PLAIN_BASES = Names("object abc.* typing.* typing_extensions.* collections.abc.*")
MAPPINGS = Names(
    "dict " + _each("collections.*", "Mapping MutableMapping UserDict OrderedDict defaultdict")
    + _each("typing", "Mapping MutableMapping Dict")
)  # fmt: skip
CONTEXT_DECORATORS = Names("contextlib.contextmanager contextlib.asynccontextmanager")
CACHES = Names("functools.cache functools.lru_cache")
CLEARS_CACHE = Names(".cache_clear")
ALWAYS_RESUMED = Names("pytest.fixture pytest.hookimpl pytest_asyncio.fixture")
"""A test runner resumes these generators whatever the test did."""
ENVIRONMENT_LOOKUPS = Names("os.getenv os.environ.get")
OPTION_DECLARATIONS = Names(".add_argument")

INSPECTS = Names(
    "len isinstance issubclass hasattr getattr callable type id range min max bool os.getpid os.cpu_count "
    "operator.length_hint inspect.* importlib.* pkg_resources.* packaging.* platform.* psutil.* shutil.which "
    "os.getenv os.environ.* os.path.* os.stat os.fstat torch.cuda.* torch.distributed.* torch.*.get_worker_info "
    + _methods("exists is_file is_dir stat is_alive is_set empty full qsize fileno tell __len__")
)
"""These ask about an object or the machine. No sample passes through them."""
CANNOT_FAIL = Names(
    "callable dict getattr hasattr isinstance issubclass len list print range set setattr type tuple enumerate "
    "functools.partial functools.wraps time.* warnings.warn logging.* threading.* "
    + _methods("append get items debug info warning acquire release clear empty full qsize get_nowait is_set")
    + _methods("notify notify_all put put_nowait set task_done wait is_alive locked")
    + _methods("add discard keys values pop popleft remove appendleft setdefault update")
)

# Errors.

_BUILTIN_EXCEPTIONS = " ".join(
    name for name, value in vars(builtins).items() if isinstance(value, type) and issubclass(value, BaseException)
)
EXCEPTIONS = Names(
    f"{_BUILTIN_EXCEPTIONS} ExceptionGroup queue.Empty queue.Full zipfile.BadZipFile gzip.BadGzipFile "
    "subprocess.TimeoutExpired os.error re.error socket.error socket.timeout struct.error"
)
# A verb in front makes it a function, as in `AssertError`.
_EXCEPTION_CONVENTION = re.compile(
    r".+\.(?!(Add|Assert|Check|Clear|Get|Handle|Log|On|Print|Raise|Record|Report|Set|Show)[A-Z])"
    r"[A-Z]\w*(Error|Exception|Warning)"
)


def is_exception(name: str) -> bool:
    """A library's classes, which we do not read, are judged by the naming convention."""
    return name in EXCEPTIONS or bool(_EXCEPTION_CONVENTION.fullmatch(name))


def may_be_exception(word: str) -> bool:
    return word in EXCEPTIONS.words or word.endswith(("Error", "Exception", "Warning"))


BROAD = frozenset({"Exception", "BaseException"})
END_OF_DATA = frozenset({"StopIteration", "StopAsyncIteration"})
STOPS = Names("StopIteration")
REAL_ERRORS = BROAD | {"RuntimeError", "OSError", "IOError", "ValueError", "TypeError"}
GENERATOR_EXITS = frozenset({"BaseException", "GeneratorExit"})
SUPPRESSORS = Names("contextlib.suppress")
EXPECTS_ERROR = Names("pytest.raises pytest.warns .assertRaises .assertRaisesRegex .assertWarns .raises")
CAPTURES_ERROR = Names("sys.exc_info sys.exception traceback.* torch.*.ExceptionWrapper torchdata.*.ExceptionWrapper")
REPORTS = Names(
    "print pprint.pprint warnings.warn logging.* loguru.* absl.logging.* sys.exit exit os._exit sys.stderr.write "
    + _methods("debug info warn warning warning_once error exception critical fatal log")
)
SHOWS_TRACEBACK = Names("logging.exception .exception")
TAKES_ERROR_AS_TEXT = REPORTS | CAPTURES_ERROR | Names("str repr type .format .write tqdm.*")
EXITS = Names("sys.exit exit os._exit os.abort")
CLEANS_UP = Names(
    "os.close os.remove os.unlink os.rmdir os.kill os.killpg shutil.rmtree gc.collect torch.cuda.empty_cache "
    + _methods("close aclose autoclose release join shutdown terminate kill cancel unlink rmdir clear flush cleanup")
)
TELLS_NOBODY = CLEANS_UP | Names(
    "time.sleep asyncio.sleep next setattr random.* numpy.random.* "
    + _methods("append appendleft add extend insert update setdefault pop popleft remove discard seek shuffle")
    + _methods("fill fill_ zero_ task_done")
)
"""A handler that calls only these has told nobody of the error."""
BLANKS = Names(
    _each("torch", "zeros zeros_like ones ones_like empty empty_like full full_like rand randn rand_like randn_like")
    + _each("numpy", "zeros zeros_like ones ones_like empty empty_like full full_like")
    + "PIL.Image.new .new_zeros .new_ones .new_full"
)

# Patches.

SETTERS = {
    "set_default_dtype": "get_default_dtype",
    "set_default_device": "get_default_device",
    "set_default_tensor_type": "type",
    "set_grad_enabled": "is_grad_enabled",
    "set_num_threads": "get_num_threads",
    "set_float32_matmul_precision": "get_float32_matmul_precision",
    "set_sharing_strategy": "get_sharing_strategy",
    "set_detect_anomaly": "is_anomaly_enabled",
    "use_deterministic_algorithms": "are_deterministic_algorithms_enabled",
}
"""Each of torch's setters, and the getter of what it sets."""
SETTER_CALLS = Names(_each("torch.*", " ".join(SETTERS)))
IMPORT_EFFECTS = {
    "set_start_method": "the multiprocessing start method",
    "set_sharing_strategy": "the tensor sharing strategy",
    "set_default_dtype": "the default dtype",
    "set_default_device": "the default device",
    "set_default_tensor_type": "the default tensor type",
    "set_grad_enabled": "the grad mode",
}
IMPORT_EFFECT_CALLS = Names(_each("torch.*", " ".join(IMPORT_EFFECTS)) + "multiprocessing.set_start_method")
COMMAND_LINES = ("argparse", "click", "typer", "fire", "hydra", "tyro", "draccus", "jsonargparse", "absl", "argv")
EXTENDS_PICKLER = "dill"
RESETS_PICKLER = Names("dill.extend")
TESTS_TYPE, TESTS_FOR_CLASS = Names("isinstance"), Names("inspect.isclass")
NAMESPACE_TYPES = Names("type object abc.ABCMeta types.ModuleType types.FunctionType")
"""An object of one of these may be a part of torch itself."""
ATTRIBUTE_WRITERS = Names("setattr delattr")
MOCK_PATCHERS = Names(
    _each("unittest.mock", "patch patch.object patch.multiple patch.dict")
    + _each("mock", "patch patch.object patch.multiple patch.dict")
)
MOCK_STARTS, MOCK_STOPS = Names(".start"), Names(".stop unittest.mock.patch.stopall mock.patch.stopall")
TORCH_METHODS = Names(_methods("forward backward step zero_grad reset_parameters state_dict load_state_dict to train"))
WORKER_IDENTITY = "_worker_info"
WORKER_LOOP = "_worker_loop"


def is_run_by_a_tool(stem: str) -> bool:
    """Python and pytest run the files with these names, and nobody imports them as a library."""
    return stem in ("__main__", "conftest", "setup") or stem.startswith("test_")


_SPECIAL_NAMES = {*dir(type), *dir(dict), *dir(float), *dir(int), *dir(property), *dir(operator), *dir(sys)} | {
    f"__{word}__"
    for word in (
        "next",
        "enter",
        "exit",
        "getattr",
        "getitems",
        "setstate",
        "getstate",
        "del",
        "copy",
        "deepcopy",
        "array",
        "rmatmul",
        "torch_function",
        "torch_dispatch",
        "post_init",
        "version",
        "file",
        "path",
    )
}


def is_invented(attribute: str) -> bool:
    """A name in double underscores that neither Python nor torch gives a meaning, so it replaces nothing."""
    return attribute.startswith("__") and attribute.endswith("__") and attribute not in _SPECIAL_NAMES


def is_setting(name: str) -> bool:
    """torch means these attributes to be assigned."""
    return any(owner in ("backends", "deterministic") or owner.endswith("config") for owner in name.split(".")[1:-1])


# Streams.

LINE_FILES = Names(
    "open io.open io.FileIO os.fdopen codecs.open gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile"
)
"""Iterating over these gives text or bytes."""
MANAGED_OPENERS = LINE_FILES | Names(
    "os.popen tarfile.open tarfile.TarFile tarfile.TarFile.open zipfile.ZipFile wave.open shelve.open dbm.open "
    "mmap.mmap socket.socket socket.create_connection tempfile.TemporaryFile tempfile.NamedTemporaryFile "
    "urllib.request.urlopen av.open h5py.File lmdb.open netCDF4.Dataset pyarrow.OSFile pyarrow.memory_map "
    "pyarrow.parquet.ParquetFile rarfile.RarFile rasterio.open smart_open.open soundfile.SoundFile tables.open_file "
    "tifffile.TiffFile zstandard.open lz4.frame.open pandas.HDFStore jsonlines.open blobfile.BlobFile "
    "tensorflow.io.gfile.GFile imageio.get_reader"
)
"""`with` gives the same object for these, and closes it."""
PIPES = Names("subprocess.Popen")
PIPE_ENDS = ("stdin", "stdout", "stderr")
OPENERS = MANAGED_OPENERS | PIPES | Names("os.open sqlite3.connect cv2.VideoCapture .open")
BORROWING_KEYWORDS = ("fileobj", "fp", "closefd")
LEAVES_ARGUMENT_OPEN = Names(
    "gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile tarfile.open tarfile.TarFile "
    "tarfile.TarFile.open zipfile.ZipFile wave.open h5py.File av.open soundfile.SoundFile rarfile.RarFile "
    "pyarrow.parquet.ParquetFile lz4.frame.open PIL.Image.open jsonlines.Reader contextlib.nullcontext"
)
"""Closing one of these does not close a stream that it was given."""
IN_MEMORY = Names("io.BytesIO io.StringIO")
GIVES_VIEWS = Names("h5py.File netCDF4.Dataset")
"""What these hold under a name goes on reading through the file."""
POSITIONLESS = Names("mmap.mmap lmdb.open pyarrow.memory_map pyarrow.parquet.ParquetFile")
"""Reading these moves no offset that forked workers would share."""
POSITIONLESS_USES = Names("os.pread os.preadv mmap.mmap numpy.memmap len print .fileno .write .flush .close")
CLOSERS = Names(".close .autoclose .aclose .release os.close")
GIVES_UP_DESCRIPTOR = Names(".detach")
PIPE_CLOSERS = Names(".wait .communicate .kill .terminate")
ADOPTERS = Names(".enter_context .enter_async_context .callback .push atexit.register weakref.finalize")
READS = Names(_methods("read readline readlines readinto seek recv extractfile iter_content iter_lines"))
GIVES_PLAIN_DATA = Names(_methods("read readline readlines seek tell namelist getnames close"))
LINE_READERS = Names("enumerate zip itertools.islice csv.reader csv.DictReader")
EAGER_READERS = Names("next list json.load pickle.load")
STREAM_READERS = LINE_READERS | LINE_FILES | Names("iter io.TextIOWrapper io.BufferedReader")
_LAZY_READERS = ITERATOR_TOOLS | Names("contextlib.closing typing.cast .items .values .keys")
_LAZY_CONVENTION = re.compile(r"^_*[A-Z]|reader|iter")
PROGRESS_BARS = Names("tqdm.* rich.progress.*")
_PIPE_PACKAGES = ("torch.*", "torchdata.*")
STREAM_PIPES = Names(
    "".join(
        _each(package, "FileOpener FSSpecFileOpener IoPathFileOpener HttpReader TarArchiveLoader ZipArchiveLoader")
        for package in _PIPE_PACKAGES
    )
    + _methods("open_files open_files_by_fsspec open_files_by_iopath read_from_http")
    + _methods("load_from_tar load_from_zip load_from_rar load_from_xz load_from_bz2")
)
"""Datapipes that yield open streams."""
DATAPIPE_MODULES = re.compile("datapipes|torchdata|DataPipe")
PASSES_ITEMS_ON = SAME_ITEMS | Names(
    "enumerate filter " + _methods("shuffle sharding_filter header filter cycle prefetch")
)
FILTERS = Names("filter itertools.filterfalse .filter torch.*.Filter torchdata.*.Filter")
FORKS = Names("itertools.tee .fork torch.*.Forker torchdata.*.Forker")


def reads_lazily(name: str) -> bool:
    """Whether a library call's result goes on reading its argument, where `json.load` would be done with it."""
    return name in _LAZY_READERS or name in OPENERS or bool(_LAZY_CONVENTION.search(_last(name)))


def closes_argument(name: str) -> bool:
    return "close" in _last(name).lower()


# Threads and processes.

THREADS = Names("threading.Thread")
THREAD_POOLS = Names("concurrent.*.ThreadPoolExecutor multiprocessing.*.ThreadPool")
SUBMITS = Names(".submit asyncio.to_thread")
PROCESSES = Names(
    "multiprocessing.Process torch.multiprocessing.Process .Process torch.multiprocessing.spawn "
    "torch.multiprocessing.start_processes multiprocessing.Pool torch.multiprocessing.Pool .Pool "
    "concurrent.*.ProcessPoolExecutor"
)
CALLS_LATER = (
    THREADS
    | SUBMITS
    | PROCESSES
    | PARTIALS
    | Names(
        "atexit.register weakref.finalize threading.Timer signal.signal map "
        + _methods("add_done_callback callback call_soon call_soon_threadsafe apply_async run_in_executor")
    )
)
"""These keep a function that they are given for later, or run it elsewhere."""
QUEUES = Names("queue.Queue queue.SimpleQueue queue.LifoQueue queue.PriorityQueue .Queue")
PUTS = Names(".put .put_nowait")
GETS = Names(".get")
RECEIVES = GETS | Names(".get_nowait .recv .recv_pyobj")
QUEUE_TIMEOUTS = BROAD | {"queue.Empty", "_queue.Empty", "multiprocessing.queues.Empty"}
SIGNALS = Names(".set .set_exception .notify .notify_all .release")
ENDS_ALL_WAITING = Names(".shutdown os._exit os.kill os.abort _thread.interrupt_main")
WATCHES_THREAD = Names(".is_alive .done .exception .running .add_done_callback")
PEEKS = Names(".empty .qsize")
CLOCKS = Names("time.time time.monotonic time.perf_counter datetime.*")
UNPICKLABLE = Names(_each("threading", "Lock RLock Condition Event local Semaphore Thread") + "queue.Queue")
KEEPS_ARGUMENTS = PARTIALS | Names("torchvision.* albumentations.* monai.transforms.* torch.utils.data.*")
"""What these make holds what it was given."""
USED_AT_ONCE = ("is_valid_file",)
"""Keywords among those that are not kept."""
PICKLING_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
CHOOSES_START_METHOD = Names("multiprocessing.set_start_method torch.*.set_start_method")
CONTEXTS = Names("multiprocessing.get_context torch.*.get_context")

# Loading.

LOADERS = Names("torch.*.DataLoader torchdata.*.StatefulDataLoader monai.*.DataLoader torch_geometric.*.DataLoader")
LOADER_PARAMETERS = (
    "dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn", "pin_memory",
    "drop_last", "timeout", "worker_init_fn", "multiprocessing_context",
)  # fmt: skip
SENT_TO_WORKERS = ("dataset", "collate_fn", "worker_init_fn")
COLLATE_KEYWORDS = ("collate_fn", "data_collator")
COLLATES = Names("torch.*.default_collate torch.*.pad_sequence torch.stack")
ITEM_HOOKS = ("__getitem__", "__getitems__", "__iter__", "__next__", "__aiter__", "__anext__")
INDEXING_HOOKS = ITEM_HOOKS[:2]
MAPS = Names(".map .map_dict .map_tuple .decode .compose")
LAZY_PIPELINES = Names("webdataset.* torchdata.* torch.utils.data.*")
NODES = Names("torchdata.*.BaseNode")
"""Their subclasses give samples from `next`."""
ITERABLE_DATASETS = Names("torch.*.IterableDataset")
BARE_DATASETS = Names("torch.*.Dataset")
ITERABLES = Names("typing.Iterable typing.Iterator collections.abc.Iterable collections.abc.Iterator")
STREAM_METHODS = Names(".set_epoch .state_dict .load_state_dict")
DATAPIPES = Names("".join(_each(package, "IterDataPipe MapDataPipe") for package in _PIPE_PACKAGES))
DATASETS = (
    ITERABLE_DATASETS
    | DATAPIPES
    | Names("torch.*.Dataset torch.*.TensorDataset torchvision.datasets.* monai.*.Dataset")
)
DATASET_WRAPPERS = Names(_each("torch.*", "Subset ConcatDataset ChainDataset StackDataset random_split"))
WORKER_INFO = Names("torch.*.get_worker_info")
TELLS_PROCESSES_APART = WORKER_INFO | Names("os.getpid os.register_at_fork multiprocessing.current_process")
TELLS_WORKERS_APART = WORKER_INFO | Names(
    "os.getpid multiprocessing.* torch.multiprocessing.* socket.* zmq.* redis.* kafka.* requests.* urllib.* "
    + _methods("get_nowait recv get_lock shard sharding_filter")
)
"""With these, workers can yield different samples."""
STREAMING_PACKAGES = Names("datasets.* litdata.* ray.* streaming.* torchdata.* webdataset.* torch.utils.data.*")
"""Their streams may shard themselves."""
_PLAIN_DATA = OPENERS | Names(
    "numpy.* pandas.* pyarrow.* torch.* yaml.* scipy.* PIL.* "
    + _methods("items values keys split splitlines strip readlines read read_text glob rglob iterdir tolist copy")
    + _methods("iterrows itertuples iter_batches namelist getmembers permutation sample")
)


def may_tell_workers_apart(name: str, takes_nothing: bool) -> bool:
    """For a library function. One that is not in the table may, if it is asked for something out of thin air."""
    is_known = is_plain_data(name) or name in REPORTS
    return name in TELLS_WORKERS_APART or (not is_known and (takes_nothing or bool(re.search("worker|shard", name))))


def is_plain_data(name: str) -> bool:
    """Whether a library call gives the same items in every worker."""
    package = name.partition(".")[0]
    is_standard = package in sys.stdlib_module_names or hasattr(builtins, package)
    return (is_standard or name in _PLAIN_DATA) and name not in STREAMING_PACKAGES and name not in TELLS_WORKERS_APART


DISTRIBUTED_SAMPLERS = Names("torch.*.DistributedSampler torchdata.*.StatefulDistributedSampler")
DISTRIBUTED_SAMPLER_PARAMETERS = ("dataset", "num_replicas", "rank", "shuffle", "seed")
BATCH_SAMPLERS = Names("torch.*.BatchSampler")
SET_EPOCH = "set_epoch"
WITHOUT_GRADIENTS = Names("torch.no_grad torch.inference_mode .eval")
LEARNS = Names(".backward .zero_grad torch.autograd.backward")
LEAVES_LOADER_ALONE = (
    ITERATOR_TOOLS | INSPECTS | COLLECTORS | ADVANCES | BATCH_SAMPLERS | REPORTS | MAPPING_MAKERS | ADDS_ITEM | PARTIALS
)

IN_PLACE = Names(_methods("add_ sub_ mul_ div_ neg_ pow_ exp_ log_ log1p_ sqrt_"))
"""Each call moves a tensor further, unlike `clamp_` or `fill_`."""
GIVES_VIEW = Names(
    "torch.from_numpy torch.as_tensor numpy.asarray " + _methods("view reshape squeeze unsqueeze permute transpose")
)
ARRAY_ATTRIBUTES = Names(_methods("shape ndim T mean std min max sum astype transpose reshape copy dot flatten"))
"""Code asks these of an array, and not of a number."""
TAKES_ARRAY = Names("len torch.from_numpy PIL.Image.fromarray cv2.* numpy.linalg.* numpy.mean numpy.max numpy.std")
SHALLOW_COPIES = Names("dict copy.copy .copy")
KEEPS_IN_MEMORY = Names(
    "list sorted dict json.load pickle.load numpy.random.* .astype .float .uniform .normal "
    + _each("torch", "load tensor stack cat rand randn zeros ones arange from_numpy")
    + _each("numpy", "array asarray stack concatenate zeros ones arange loadtxt load")
)
"""Indexing these gives what they store, where a file or another dataset would build a fresh sample."""

# Ranks.

RANKS = Names("torch.distributed.get_rank torch.distributed.get_node_local_rank horovod.*.rank horovod.*.local_rank")
RANK_ATTRIBUTES = Names(".process_index .local_process_index .global_rank")
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")
DATA_PARALLEL = Names("torch.*.DistributedDataParallel torch.*.FullyShardedDataParallel")
WHOLE_DATASETS = Names("torchvision.datasets.* torchaudio.datasets.* torch.*.TensorDataset torch.arange torch.load")
"""These are the same on every rank that gives them the same arguments."""
SPLITS_BATCH = Names(".chunk .split .tensor_split .narrow torch.chunk torch.split torch.distributed.scatter")

# Randomness.

GENERATORS = Names("random.Random torch.Generator " + _each("numpy.random", "RandomState default_rng Generator"))
GLOBAL_SEEDS = Names("random.seed numpy.random.seed torch.manual_seed torch.random.manual_seed")
RESEEDS = Names(_methods("seed seed_ reseed manual_seed set_state setstate advance jumped spawn bit_generator"))
READS_GENERATOR_STATE = Names(".get_state .getstate .initial_seed copy.deepcopy")
DRAWS = Names(
    "random.* numpy.random.* secrets.* "
    + _each("torch", "rand randn randint randperm rand_like randn_like normal multinomial bernoulli")
    + _methods("rand randn randint randrange random uniform normal choice choices integers sample")
)
NOISE = Names("numpy.random.rand numpy.random.randn numpy.random.random")
PERMUTES = Names("torch.randperm numpy.random.permutation random.sample .sample")
COUNTERS = Names("range itertools.count itertools.repeat")
ENDLESS_COUNTERS = Names("itertools.count")
KEEPS_NUMBER = Names("int abs")
FIXED_FOR_A_RUN = RANKS | ENVIRONMENT_LOOKUPS | Names("torch.distributed.get_world_size torch.cuda.device_count")
READS_SETTINGS = Names(
    ".parse_args .parse_known_args .parse_args_into_dataclasses json.load json.loads yaml.* tomllib.* toml.* "
    "omegaconf.* tyro.cli argparse.Namespace types.SimpleNamespace yacs.* easydict.* mmengine.* mmcv.* .clone"
)
PROGRESS = Names(".epoch .current_epoch .global_step")
"""The frameworks keep these up to date, out of sight."""
COMPOSERS = Names("torchvision.*.Compose")
AUGMENTING_PACKAGE = "imgaug"
AUGMENTERS = Names("imgaug.augmenters.*")
"""These draw from their library's own generator."""
STEADY_AUGMENTERS = Names(
    _each("imgaug.*", "Sequential Identity Noop Resize Scale CenterCropToFixedSize CenterPadToFixedSize")
)
SEEDS_AUGMENTERS = Names("imgaug.seed imgaug.random.seed imgaug.imgaug.seed")
