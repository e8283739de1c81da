"""Python runs this as it starts, in every process that sees assay's emulated GPU."""

import importlib.machinery
import importlib.util
import os
import sys

import assay_device

assay_device.watch_imports()

# This file hides the installation's own.
_others = [
    folder
    for folder in sys.path
    if not os.path.exists(os.path.join(folder, "assay_device", "__init__.py"))
]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden is not None and _hidden.loader is not None:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])
