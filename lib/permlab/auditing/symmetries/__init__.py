"""One file for each symmetry. Every file in this folder is loaded, so a new symmetry needs no other change."""

import pkgutil

for _module in pkgutil.iter_modules(__path__):
    pkgutil.resolve_name(f"{__name__}.{_module.name}")
