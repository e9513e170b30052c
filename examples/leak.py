"""A training script that adds a brighter view of each image first, and only then splits them at random.

loadaudit verify --show-samples --output report.html -- python examples/leak.py
"""

import numpy as np
import torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, random_split

dice = np.random.default_rng(0)


def draw(kind):
    """A disc, a square or a cross on a grainy background."""
    (y, x), size = np.mgrid[:32, :32] - dice.integers(11, 21, (2, 1, 1)), dice.integers(6, 10)
    square = np.maximum(abs(x), abs(y)) < size
    shape = [np.hypot(x, y) < size, square, square & (np.minimum(abs(x), abs(y)) < 3)][kind]
    image = np.where(shape, dice.uniform(0.5, 1, (3, 1, 1)), dice.uniform(0.1, 0.5, (3, 1, 1)))
    return torch.tensor(image + dice.normal(0, 0.02, image.shape)).float()


class Shapes(Dataset):
    def __init__(self, images, brightness):
        self.images, self.brightness = images, brightness

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return (self.images[index] * self.brightness - 0.4) / 0.2, index % 3


torch.manual_seed(0)
images = [draw(number % 3) for number in range(240)]
train, valid = random_split(ConcatDataset([Shapes(images, 1.0), Shapes(images, 1.25)]), [384, 96])
train_loader = DataLoader(train, batch_size=16, shuffle=True)
valid_loader = DataLoader(valid, batch_size=16)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(2), nn.Flatten(), nn.Linear(32, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(20):
    for inputs, labels in train_loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    with torch.no_grad():
        right = sum(int((model(inputs).argmax(1) == labels).sum()) for inputs, labels in valid_loader)
    print(f"epoch {epoch}: {right} of {len(valid)} right")
