"""nilearn's drawing of a glass brain."""

from collections import defaultdict
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path


@cache
def outline(direction: str) -> list[tuple[Path, Any, float]]:
    """The view along x, y or z, in mm. Its hundreds of strokes are joined by colour and width."""
    strokes = defaultdict(list)

    class Tracing(Axes):
        def add_patch(self, patch: Any) -> Any:
            in_mm = patch.get_path().transformed(patch.get_transform() - self.transData)
            strokes[patch.get_edgecolor(), patch.get_linewidth()].append(in_mm)

    _nilearn_glass_brain().plot_brain_schematics(Tracing(Figure(), (0, 0, 1, 1)), direction)
    return [(Path.make_compound_path(*alike), *style) for style, alike in strokes.items()]


@cache
def _nilearn_glass_brain() -> ModuleType:
    """The one module that we need. Importing it by name would load all of nilearn's plotting, and pyplot."""
    package: Any = find_spec("nilearn")
    folders = [f"{folder}/plotting" for folder in package.submodule_search_locations]
    spec: Any = PathFinder.find_spec("nilearn.plotting.glass_brain", folders)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
