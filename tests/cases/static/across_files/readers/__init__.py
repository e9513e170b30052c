from .openers import open_shard
