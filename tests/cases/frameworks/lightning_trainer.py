"""A Trainer with a DataModule, and a ModelCheckpoint that overwrites and deletes as it goes."""
import time

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, Dataset


class Points(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.02)  # hot
        return torch.full((4,), (index + 0.1) / self.count), torch.tensor([index % 2.0])


class Data(L.LightningDataModule):
    def train_dataloader(self):
        return DataLoader(Points(60), batch_size=4, shuffle=True, num_workers=1)

    def val_dataloader(self):
        return DataLoader(Points(12), batch_size=2)


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("loss", self.training_step(batch, index))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


if __name__ == "__main__":
    saver = ModelCheckpoint("checkpoints", monitor="loss", save_last=True, enable_version_counter=False)
    L.Trainer(max_epochs=1000, accelerator="cpu", callbacks=[saver]).fit(Model(), datamodule=Data())
