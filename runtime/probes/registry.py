"""Every probe, by the name that a plan lists it under."""

from .chance import Chance
from .contents import Contents
from .datasets import Datasets
from .errors import Errors
from .exits import Exits
from .fingerprints import Fingerprints
from .futures import Futures
from .global_state import GlobalState
from .lines import Lines
from .losses import Losses
from .memory import Memory
from .mixtures import Mixtures
from .native_threads import NativePools
from .parallelism import Parallelism
from .patches import Patches
from .previews import Previews
from .randomness import Randomness
from .ranks import Ranks
from .readers import Readers
from .shared_handles import SharedHandles
from .shuffles import Shuffles
from .state import State
from .storages import Storages
from .streams import Streams
from .tasks import Tasks
from .values import Values
from .worker_identity import WorkerIdentity

_PROBES = (
    Exits,
    Readers,
    Randomness,
    Shuffles,
    State,
    Parallelism,
    Streams,
    Lines,
    Errors,
    Futures,
    Patches,
    GlobalState,
    Tasks,
    Memory,
    SharedHandles,
    WorkerIdentity,
    Ranks,
    NativePools,
    Storages,
    Values,
    Contents,
    Losses,
    Datasets,
    Mixtures,
    Chance,
    Previews,
    Fingerprints,
)
PROBES = {probe.__name__: probe for probe in _PROBES}
