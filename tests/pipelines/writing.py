"""Write a pipeline into a folder: its records as JSON lines, and a factory that needs nothing but them."""

import dataclasses
import json
import random
import re
from pathlib import Path

import jinja2

from tests.pipelines.pipeline import WIDTH

FACTORY = "loader.py"
LABELS = 5
FIRST_VALUE = 2
"""Below it are 0, which pads and masks, and 1, which ends a document."""

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    line_statement_prefix="%",
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


@dataclasses.dataclass(frozen=True)
class Record:
    name: str
    label: int
    values: list


def make_records(pipeline):
    """Random records. Nothing in one tells its place in the data."""
    chance = random.Random(f"records {pipeline.name}")

    def draw_values(count):
        return [chance.randrange(FIRST_VALUE, 30_000) for _ in range(count)]

    prompt = draw_values(36) if pipeline.boilerplate else []
    records = []
    for _ in range(pipeline.records):
        if pipeline.packed:
            values = [*draw_values(chance.randint(30, 90)), 1]
        elif pipeline.sample in ("tokens", "string"):
            values = draw_values(chance.randint(12, 40))
        else:
            values = draw_values(16)
        records.append(Record(f"{chance.getrandbits(48):012x}", chance.randrange(LABELS), prompt + values))

    if pipeline.natural_duplicates:
        places = chance.sample(range(len(records)), 2 * (len(records) // 20))
        for original, copy in zip(places[::2], places[1::2], strict=True):
            records[copy] = dataclasses.replace(records[original], name=records[copy].name)
    return records


def source_of(pipeline):
    """The factory's code."""
    text = TEMPLATES.get_template("factory.jinja").render(p=pipeline, width=WIDTH, labels=LABELS)
    # Jinja drops the blank lines that follow a statement of its own.
    text = re.sub(r"(?<!dataclass)\n+(?=def |class |@|SEED |OUTPUTS )", "\n\n\n", text)
    return re.sub(r"(?<![:\n])\n(?=    def )", "\n\n", text)


def write(pipeline, records, folder):
    """Write the factory and the records, and return the factory's path."""
    data = folder / "data"
    data.mkdir(parents=True, exist_ok=True)
    for file in range(pipeline.files):
        start = len(records) * file // pipeline.files
        end = len(records) * (file + 1) // pipeline.files
        lines = [json.dumps(vars(record)) + "\n" for record in records[start:end]]
        (data / f"part-{file:03}.jsonl").write_text("".join(lines))
    (folder / FACTORY).write_text(source_of(pipeline))
    return folder / FACTORY
