"""Every probe."""

from .errors import Errors
from .exits import Exits
from .fingerprints import Fingerprints
from .futures import Futures
from .global_state import GlobalState
from .lines import Lines
from .memory import Memory
from .native_threads import NativePools
from .patches import Patches
from .randomness import Randomness
from .ranks import Ranks
from .samples import Samples
from .shared_handles import SharedHandles
from .state import State
from .storages import Storages
from .streams import Streams
from .tasks import Tasks
from .worker_identity import WorkerIdentity

RANK_PROBES = (Exits, Samples, Randomness, State)
"""The others have nothing to learn from a factory's ranks that its world of one has not shown."""
PROBES = (
    *RANK_PROBES,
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
    Fingerprints,
)
