"""Lists the installed torch's names for `rules/patches/torch_names.txt`: `python -m tests.static.torch_names`.

Names that are already in the file stay, so that it also serves projects on older releases of torch.
"""

import pkgutil
import textwrap

from loadaudit.rules.patches.stock import TABLE, stock_names

OWNERS = (
    "torch",
    "torch.Tensor",
    "torch.autograd",
    "torch.cuda",
    "torch.cuda.amp",
    "torch.distributed",
    "torch.nn",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.nn.utils",
    "torch.optim",
    "torch.optim.lr_scheduler",
    "torch.utils",
    "torch.utils.data",
)
# Each of these stands for all the classes in a module.
CLASSES_OF = ("torch.nn", "torch.optim", "torch.utils.data")


def installed_names():
    found = {}
    for owner in OWNERS:
        namespace = pkgutil.resolve_name(owner)
        submodules = pkgutil.iter_modules(getattr(namespace, "__path__", []))
        found[owner] = {*dir(namespace), *(each.name for each in submodules)}
    for owner in CLASSES_OF:
        classes = [each for each in vars(pkgutil.resolve_name(owner)).values() if isinstance(each, type)]
        found[f"{owner}.*"] = {name for each in classes for name in dir(each)}
    return found


def main():
    known = stock_names()
    lines = ["# The attributes of torch's main namespaces. `python -m tests.static.torch_names` adds to this file."]
    for owner, names in installed_names().items():
        words = " ".join(sorted(names | known.get(owner, set())))
        lines += [f"{owner}:", *textwrap.wrap(words, 120, initial_indent="  ", subsequent_indent="  ")]
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
