from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.engine.site import place
from loadaudit.rules.errors.stops import fetch_left_by, stops_in
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA205",
    "stop-in-getitem",
    severity="error",
    confirmed_by="lost-samples",
    remedy="raise a real error, or leave such samples out when the dataset is built",
)
def stop_in_getitem(model: Model, module: Scope) -> Iterator[Hit]:
    """`StopIteration` leaves the `__getitem__` of a map-style dataset.

    The training loop takes it for the end of the loader. The epoch ends at that sample with no error, and the rest of
    the data is not seen. The `raise` may stand in a helper or a transform.

    Example:
        from torch.utils.data import Dataset

        class Captions(Dataset):
            def __getitem__(self, index):
                if self.rows[index] is None:
                    raise StopIteration
                return self.rows[index]

    Instead:
        from torch.utils.data import Dataset

        class Captions(Dataset):
            def __getitem__(self, index):
                if self.rows[index] is None:
                    raise ValueError(f"row {index} is empty")
                return self.rows[index]

    Quiet for iterators and streams, where it is caught on the way out, and for an index past the end.
    """
    for statement, scope in stops_in(model, module):
        if fetch := fetch_left_by(model, statement, scope):
            message = "this `StopIteration` leaves `__getitem__`, so the epoch ends here with no error"
            related = [] if fetch is scope else [place(fetch, fetch.node, f"called from `{fetch.qualified_name}`")]
            yield Hit(scope, statement, message, related)
