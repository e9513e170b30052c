import gzip


def open_shard(path):
    return gzip.open(path)


def parse(row):
    try:
        return int(row)
    except Exception:  # expect: LA202
        return 0


def parse_setting(text):
    try:
        return int(text)
    except Exception:  # ok
        return 0
