"""Hold a report against the truth."""

import collections
import dataclasses
import enum

from tests.pipelines.truth import Owed

ESTIMATE_ERROR = 0.1
LARGEST_BATCH = 8
LEAST_DECIDED = 0.95


class Mark(enum.Enum):
    RIGHT = "right"
    NOT_SCORED = "not scored"
    UNDECIDED = "undecided"
    FALSE_ALL_CLEAR = "false all-clear"
    FALSE_ALARM = "false alarm"
    RIGHT_COUNT = "right count"
    WRONG_COUNT = "wrong count"
    NO_REPORT = "no report"
    WRONG_TRUTH = "wrong truth"


WRONG = (Mark.FALSE_ALL_CLEAR, Mark.FALSE_ALARM, Mark.WRONG_COUNT, Mark.NO_REPORT, Mark.WRONG_TRUTH)

_MARKS = {
    Owed.FAILURE: {"failed": Mark.RIGHT, "passed": Mark.FALSE_ALL_CLEAR, "not-applicable": Mark.FALSE_ALL_CLEAR},
    Owed.PASS: {"failed": Mark.FALSE_ALARM, "passed": Mark.RIGHT},
    Owed.NO_FAILURE: {"failed": Mark.FALSE_ALARM, "passed": Mark.RIGHT, "not-applicable": Mark.NOT_SCORED},
    Owed.EITHER: {"failed": Mark.NOT_SCORED, "passed": Mark.NOT_SCORED, "not-applicable": Mark.NOT_SCORED},
}
"""Any other outcome, or none, leaves the question undecided."""


@dataclasses.dataclass(frozen=True)
class Score:
    mark: Mark
    subject: str
    detail: str

    @property
    def is_disagreement(self):
        return self.mark in WRONG or self.mark is Mark.UNDECIDED

    def __str__(self):
        return f"{self.mark.value.upper()}  {self.subject}: {self.detail}"


def score_report(report, owed_outcomes, owed_accounts):
    """One score for each check, and one for the account."""
    if report["failure"] or not report["loaders"]:
        return [Score(Mark.NO_REPORT, "verify", report["failure"] or "it reports no loader")]
    loader = report["loaders"][0]
    scores = [score_outcome(loader, check, owed) for check, owed in owed_outcomes.items()]
    return [*scores, _score_account(loader["account"] or {}, owed_accounts)]


def score_outcome(loader, check, owed):
    answer = loader.get("outcomes", {}).get(check, {"outcome": "absent", "detail": ""})
    mark = _MARKS[owed].get(answer["outcome"], Mark.UNDECIDED)
    return Score(mark, check, f"{owed.value}, and is {answer['outcome']}: {answer['detail']}")


def _score_account(account, owed_accounts):
    """A figure may be unknown, but one that is given must be true."""
    printed = {name: account[name] for name in owed_accounts[0] if account.get(name) is not None}
    if "repeated" in printed:
        printed["repeated"] += account.get("natural", 0)
    detail = f"it gives {printed}, and the ids give {' or '.join(map(str, owed_accounts))}"
    if not printed:
        return Score(Mark.NOT_SCORED, "account", detail)
    # An estimate says that it is one.
    allowed = ESTIMATE_ERROR * printed.get("delivered", 0) if account.get("sampled") else 0
    if any(_agrees(printed, owed, allowed, account) for owed in owed_accounts):
        return Score(Mark.RIGHT_COUNT, "account", detail)
    return Score(Mark.WRONG_COUNT, "account", detail)


def _agrees(printed, owed, allowed, account):
    """Where nothing shows the dataset's size, what is due is a single process's epoch, less its own `drop_last`."""
    unseen = owed["distinct"] + owed["missing"] - account["expected"] if "missing" in printed else 0
    if 0 < unseen < LARGEST_BATCH and printed["missing"] != owed["missing"]:
        owed = {**owed, "missing": owed["missing"] - unseen}
    return all(abs(count - owed[name]) <= allowed for name, count in printed.items())


class Tally:
    """The marks of many pipelines."""

    def __init__(self, scores):
        self.marks = collections.Counter(score.mark for score in scores)

    @property
    def decided_share(self):
        decided = sum(self.marks[mark] for mark in (Mark.RIGHT, Mark.FALSE_ALL_CLEAR, Mark.FALSE_ALARM))
        return decided / max(decided + self.marks[Mark.UNDECIDED], 1)

    @property
    def has_wrong_marks(self):
        return any(self.marks[mark] for mark in WRONG)

    @property
    def meets_the_bar(self):
        return not self.has_wrong_marks and self.decided_share >= LEAST_DECIDED

    def __str__(self):
        lines = [f"{self.marks[mark]:6}  {mark.value}" for mark in Mark]
        return "\n".join([*lines, f"{self.decided_share:6.1%}  decided, of at least {LEAST_DECIDED:.0%}"])
