"""How far two runs were compared, on made-up ranks."""

from types import SimpleNamespace

from loadaudit.auditor.tune import comparison
from tests.tune.test_sequences import ROWS, read


def test_an_epoch_counts_only_if_every_rank_has_compared_it(monkeypatch):
    monkeypatch.setattr(comparison, "ranks_of", lambda ranks: ranks)
    epoch = SimpleNamespace(selection=read(x=ROWS))
    ranks = [SimpleNamespace(epochs=[epoch] * count) for count in (2, 1)]
    agreement = comparison.compare_runs(ranks, ranks, may_reorder=False, again=lambda: None)
    assert (agreement.rows, agreement.epochs) == (3 * len(ROWS), 1)
