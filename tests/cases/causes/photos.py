from torch.utils.data import Dataset


class Photos(Dataset):
    def __init__(self):
        self.convert = lambda photo: photo.convert("RGB")
