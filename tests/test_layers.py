"""The layout of docs/architecture.md: imports point one way, and JAX's internals have one home."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import jaxinterp

PACKAGE = Path(jaxinterp.__file__).parent
LAYERS = [
    ("__main__", "_diagnostics"),
    ("__init__", "ndimage"),
    ("_api",),
    ("_primitives",),
    ("_sharding",),
    ("_backends",),
    ("_core", "_gpu"),
    ("_compat", "_version"),
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = {
    ".".join(("jaxinterp", *path.relative_to(PACKAGE).with_suffix("").parts)): path
    for path in PACKAGE.rglob("*.py")
}


def imports(module):
    """The dotted name of everything that a module imports, inside its functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    for name in imports(module):
        if name.split(".")[0] == "jaxinterp":
            parent = name.rpartition(".")[0]
            known = [x for x in (name, parent, f"{name}.__init__") if x in MODULES]
            yield known[0] if known else name if "._gpu" in name else "jaxinterp.__init__"


def test_imports_point_down():
    graph = {module: set(own_imports(module)) for module in MODULES}
    upward = [
        (module, imported)
        for module, own in graph.items()
        for imported in own
        if DEPTH[imported.split(".")[1]] < DEPTH[module.split(".")[1]]
    ]
    assert not upward
    assert len(list(TopologicalSorter(graph).static_order())) >= len(MODULES)  # raises on a cycle


def test_only_compat_imports_the_internals_of_jax():
    private = ("jax._", "jaxlib.", "jax.experimental.")
    users = {module for module in MODULES if any(x.startswith(private) for x in imports(module))}
    assert users == {"jaxinterp._compat"}


def test_the_package_works_without_jet():
    script = """
import sys
sys.modules["jax.experimental.jet"] = None
import jax.numpy as jnp, jaxinterp
print(jaxinterp.map_coordinates(jnp.array([2.0, 4.0]), [0.5], 1))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "3.0\n", run.stderr
