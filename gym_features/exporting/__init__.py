"""An agent's greedy policy as a C file or an ONNX model.

`policies.py` describes the policy in NumPy, which `graph.py` records, and each format has a writer.
"""

from pathlib import Path
from typing import Any

from gym_features.exporting.c_source import c_source
from gym_features.exporting.description import description
from gym_features.exporting.graph import traced
from gym_features.exporting.policies import GreedyPolicy
from gym_features.lazy import import_optional
from gym_features.storage import PathLike, atomic_write


def export(agent: Any, path: PathLike) -> Path:
    """Write what `gf.controller(agent)` computes to a file that needs no Python.

    The input is the raw observation and the output is the real action, both as flat doubles. The
    action is NaN for an observation that the agent cannot take, such as one that holds NaN.

    Args:
        agent: One of our agents that learns to act, and keeps no memory between steps.
        path: The file to write or replace. A name that ends in `.c` gives C99 that defines
            `void policy(const double *observation, double *action)`. One that ends in `.onnx`
            gives an ONNX model, and needs the `onnx` extra.

    Returns:
        The file's path.
    """
    path, write = Path(path), c_source
    if path.suffix.lower() not in (".c", ".onnx") or path.is_dir():
        raise ValueError(f"Give a file whose name ends in .c or .onnx, like policy.c, not {path}.")
    if path.suffix.lower() == ".onnx":
        write = import_optional("gym_features.exporting.onnx_model", "Export to ONNX").onnx_model
    policy = GreedyPolicy(agent)
    content = write(traced(policy, policy.layout.size), description(policy))
    with atomic_write(path) as file:
        file.write(content)
    return path
