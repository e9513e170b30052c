from photos import Photos
from torch.utils.data import DataLoader

testing = DataLoader(Photos(), num_workers=4)
