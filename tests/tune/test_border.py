"""What crosses the border between the loop and the workers, from a run of a few batches and the source."""

import pytest

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify import safety
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.safety import Move
from loadaudit.auditor.verify.supervisor import Watch
from tests.tune.scripts import marked_place, script
from tests.verify.forked import script_request

INTO, READERS, KEPT, AHEAD = Move.INTO_WORKERS, Move.OTHER_READERS, Move.PERSISTENCE, Move.FURTHER_AHEAD
LEVEL = {"init": "self.level = 0", "fetch": "return index + self.level"}
LOG = {"init": "self.log = []", "fetch": "self.log.append(index)\nreturn index"}
DICE = {"init": "self.dice = np.random.RandomState(0)  # here", "fetch": "return index, self.dice.rand()"}
SAMPLER = """
    class Order:
        def __init__(self):
            self.position = self.epoch = 0
        def __len__(self):
            return 48
        def __iter__(self):
            for self.position in range(48):
                yield (self.position + self.epoch) % 48
    order = Order()
    """

# The parts of a script, and the moves that they bar. The late changes come long after the run has ended.
CASES = {
    "nothing": ({}, set()),
    "set before training": (LEVEL | {"setup": "data.level = 3"}, set()),
    "set between epochs": (LEVEL | {"each_epoch": "if epoch == 20: data.level = 1  # here"}, {KEPT}),
    "set within an epoch": (LEVEL | {"each_step": "if epoch == 20: data.level = 1  # here"}, {INTO, KEPT}),
    "set by a method, by way of a helper": (
        LEVEL
        | {
            "methods": "def update(self):\n    self.level += 1  # here",
            "top": "def later(rows):\n    rows.update()",
            "each_step": "if epoch == 20: later(data)",
        },
        {INTO, KEPT},
    ),
    "another object's attribute and method of the same names": (
        LEVEL
        | {
            "methods": "def update(self):\n    self.level += 1",
            "top": "class Meter:\n    def update(self):\n        self.level = 1\nmeter = Meter()",
            "each_step": "meter.update(); meter.level = 2",
        },
        set(),
    ),
    "a helper that sets any attribute of anything": (
        LEVEL | {"top": "def put(layer, name):\n    setattr(layer, name, 1)", "each_step": "put(loader.sampler, 'x')"},
        set(),
    ),
    "a dictionary under another name": (
        {
            "top": "def load():\n    return eval('dict(mosaic=1, best=0)')\nconfig = load()",
            "init": "self.settings = None",
            "setup": "data.settings = config\ndef close(options):\n    options['mosaic'] = 0  # here",
            "fetch": "return index, self.settings['mosaic']",
            "each_step": "config['best'] = step",
            "each_epoch": "if epoch == 20: close(config)",
        },
        {KEPT},
    ),
    "a global, read in a branch that has not run": (
        {
            "top": "LEVEL = 0\ndef rare():\n    return LEVEL",
            "fetch": "return rare() if index > 999 else index",
            "each_step": "if epoch == 20: LEVEL = 1  # here",
        },
        {INTO, KEPT},
    ),
    "another collate_fn": ({"each_epoch": "if epoch == 20: loader.collate_fn = list  # here"}, {KEPT}),
    "a transform's attribute": (
        {
            "top": "class Noise:\n    scale = 1\n    def __call__(self, x): return x * self.scale\nnoise = Noise()",
            "init": "self.steps = [noise]",
            "fetch": "return self.steps[0](index)",
            "each_epoch": "if epoch == 20: noise.scale = 2  # here",
        },
        {KEPT},
    ),
    "a model that the optimizer changes": (
        {
            "top": "model = torch.nn.Linear(1, 1)\noptimizer = torch.optim.SGD(model.parameters(), 0.1)",
            "fetch": "return model(torch.ones(1)).detach()",
            "each_step": "model(torch.ones(1)).sum().backward(); optimizer.step()",
        },
        {INTO, KEPT},
    ),
    "shared memory, set between epochs": (
        {
            "init": "self.level = multiprocessing.Value('i', 0)",
            "fetch": "return index + self.level.value",
            "each_epoch": "data.level.value = epoch",
        },
        set(),
    ),
    "a log that is mined": (LOG | {"each_epoch": "hard = data.log[-9:] if epoch > 20 else []  # here"}, {INTO}),
    "a log that nothing reads": (LOG, set()),
    "a counter": (
        {"init": "self.seen = 0", "fetch": "self.seen += 1  # here\nreturn index * (self.seen < 9999)"},
        {INTO, READERS, KEPT},
    ),
    "a last draw": ({"fetch": "self.angle = random.randrange(99)\nreturn index, self.angle"}, set()),
    "a cache": ({"init": "self.cache = {}", "fetch": "return self.cache.setdefault(index, index)"}, set()),
    "a sampler's position": (
        {"top": SAMPLER, "arguments": "sampler=order", "each_step": "saved = order.position  # here"},
        {AHEAD},
    ),
    "a sampler's epoch": ({"top": SAMPLER, "arguments": "sampler=order", "each_epoch": "order.epoch = epoch"}, set()),
    "a socket that few samples use": (
        {
            "init": "self.link, self.far = socket.socketpair()  # here",
            "fetch": "return self.link.recv(1) if index > 999 else index",
        },
        {INTO, READERS},
    ),
    "a database": (
        {
            "init": "self.base = sqlite3.connect(':memory:')  # here",
            "fetch": "return self.base.execute('select ?', (index,)).fetchone()",
        },
        {INTO, READERS},
    ),
    "a generator": (DICE, {INTO, READERS}),
    "a generator that worker_init_fn seeds": (
        DICE
        | {
            "top": "def reseed(number):\n    me = get_worker_info()\n    me.dataset.dice.seed(me.seed % 2**32)",
            "arguments": "worker_init_fn=reseed",
        },
        set(),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_stands_in_the_way_and_its_line(work, name):
    parts, barred = CASES[name]
    source = script(**parts)
    work.write("train.py", source)
    runner, report = Runner(script_request("train.py", batches=14), Watch(30), SettingsFinder()), Report()
    plan = runner.plans.data_trial()._replace(tasks=())
    (loader,) = runner.judge([runner.supervise(plan)], report).loaders
    assert not report.own_faults, report.own_faults[0].traceback
    found = [each for move in Move if (each := safety.obstacle(loader, {move}))]
    assert {each.move for each in found} == barred, found
    assert all(each.place == marked_place(source) for each in found), found
