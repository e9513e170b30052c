from photos import Photos
from torch.utils.data import DataLoader

training = DataLoader(Photos(), num_workers=4)
validation = DataLoader(Photos(), num_workers=2)
