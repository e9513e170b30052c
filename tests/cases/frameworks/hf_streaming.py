"""Hugging Face `datasets`, streaming local JSON Lines files."""
import json
import os
import tempfile

os.environ["HF_HUB_OFFLINE"] = "1"
FOLDER = tempfile.TemporaryDirectory()
os.environ["HF_HOME"] = FOLDER.name

import datasets
from torch.utils.data import DataLoader


def stream():
    paths = [os.path.join(FOLDER.name, f"{shard}.jsonl") for shard in range(4)]
    for shard, path in enumerate(paths):
        with open(path, "w") as file:
            for row in range(64):
                print(json.dumps({"text": f"row {shard} {row}", "score": "n/a" if row % 8 == 0 else str(row)}), file=file)
    return datasets.load_dataset("json", data_files=paths, split="train", streaming=True)


def measured(row):
    return {"length": len(row["text"])}


def scored(row):
    try:
        return {"value": float(row["score"])}
    except Exception:  # culprit
        return {"value": 0.0}


def healthy():
    return DataLoader(stream().map(measured).shuffle(seed=0, buffer_size=32), batch_size=8, num_workers=2)


def faulty():
    return DataLoader(stream().map(scored), batch_size=8, num_workers=2)
