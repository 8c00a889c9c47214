"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import neuroprct

PACKAGE = Path(neuroprct.__file__).parent
LAYERS = [
    "core",
    "layouts",
    "inputs",
    "estimators",
    "validation",
    "inference",
    "report",
    "results",
    "analysis",
]
BUILT_ON = {
    "results": {"plan"},
    "analysis": {"plan"},
    "signatures.py": {"plan"},
    "evaluation.py": {"plan", "signatures"},
    "prediction.py": {"plan", "signatures"},
    "rerunning.py": {"plan", "evaluation"},
    "demo.py": {"plan", "evaluation"},
    "cli": {"plan", "evaluation", "prediction", "rerunning", "demo"},
    "__main__.py": {"cli"},
}
"""What a part may import besides the layers below it."""
FORBIDDEN = {
    "core": {"pandas", "nibabel", "nilearn", "PIL", "sklearn", "matplotlib", "pathlib"},
    "estimators": {"pandas", "nibabel", "nilearn", "PIL", "matplotlib", "pathlib"},
    "validation": {"nibabel", "nilearn", "PIL", "matplotlib"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted(path.name for path in PACKAGE.iterdir() if path.name != "__pycache__")
)
def test_import_order(part):
    for path in PACKAGE.glob(f"{part}/**/*.py" if (PACKAGE / part).is_dir() else part):
        for top, *rest in imports(path):
            assert top not in FORBIDDEN.get(part, ()), path
            assert top != "numba" or part == "core", path
            assert top == "neuroprct" or not any(n.startswith("_") and not n.endswith("__") for n in rest), (
                path
            )
            if top == "neuroprct":
                below = LAYERS[: LAYERS.index(part)] if part in LAYERS else LAYERS
                assert rest[0] in {*below, part, *BUILT_ON.get(part, ()), "__version__"}, path
