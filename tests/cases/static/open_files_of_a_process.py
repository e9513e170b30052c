"""Not every `open_files` yields streams."""


def logs(process):
    return [each.path for each in process.open_files() if each.path.endswith(".log")]  # ok
