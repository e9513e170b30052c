"""Each rank drops the poor pages from its own share, and the shares do not hold equally many of them."""

import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

PAGES = [{"text": f"page {n} of the crawl", "quality": 0.1 if n % 8 in (1, 3) else 0.9} for n in range(128)]


def good(page):
    return page["quality"] > 0.5


class Crawl(IterableDataset):
    def __init__(self):
        self.share = slice(dist.get_rank(), None, dist.get_world_size())

    def __iter__(self):
        return filter(good, PAGES[self.share])  # culprit


class FilteredCrawl(Crawl):
    def __iter__(self):
        return iter(list(filter(good, PAGES))[self.share])


def make_loader():
    return DataLoader(Crawl(), batch_size=4)


def make_healthy():
    return DataLoader(FilteredCrawl(), batch_size=4)
