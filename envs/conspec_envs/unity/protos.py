"""Rebuilds the generated modules of mlagents-envs 0.28, which predate protobuf 4; wandb requires protobuf 5."""

import ast
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.internal import builder

PACKAGE = "mlagents_envs.communicator_objects"


def load_protos() -> None:
    """Build each module from the serialised descriptor in its source, without executing that source."""
    package = importlib.import_module(PACKAGE)
    directory = Path(package.__path__[0])

    def load_module(stem: str) -> None:
        if (name := f"{PACKAGE}.{stem}") in sys.modules:
            return
        tree = ast.parse((directory / f"{stem}.py").read_bytes())
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == PACKAGE:
                for dependency in statement.names:
                    load_module(dependency.name)
        # The source has the form serialized_pb=_b("...").
        keywords = [node for node in ast.walk(tree) if isinstance(node, ast.keyword)]
        (call,) = (keyword.value for keyword in keywords if keyword.arg == "serialized_pb")
        assert isinstance(call, ast.Call)
        module: Any = ModuleType(name)
        module.DESCRIPTOR = descriptor_pool.Default().AddSerializedFile(ast.literal_eval(call.args[0]).encode("latin1"))
        builder.BuildMessageAndEnumDescriptors(module.DESCRIPTOR, vars(module))
        builder.BuildTopDescriptorsAndMessages(module.DESCRIPTOR, name, vars(module))
        sys.modules[name] = module
        setattr(package, stem, module)

    for path in sorted(directory.glob("*_pb2.py")):
        load_module(path.stem)
