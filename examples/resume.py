"""A training script whose checkpoint holds the weights and the step, and not the place in the epoch.

loadaudit verify --resume -- python examples/resume.py
"""

from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

CHECKPOINT = Path("resume-example.pt")

torch.manual_seed(0)
data = TensorDataset(torch.randn(400, 8), torch.randn(400, 1))
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
first_epoch = step = 0
if CHECKPOINT.exists():
    state = torch.load(CHECKPOINT)
    model.load_state_dict(state["model"])
    first_epoch, step = state["epoch"], state["step"]

for epoch in range(first_epoch, 5):
    shuffler = torch.Generator().manual_seed(epoch)
    for inputs, targets in DataLoader(data, batch_size=8, shuffle=True, generator=shuffler):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        step += 1
        if step % 20 == 0:
            torch.save({"model": model.state_dict(), "epoch": epoch, "step": step}, CHECKPOINT)
