"""Lets mlagents-envs 0.28 import on a current protobuf, which refuses to run its generated modules.

Each of those holds its whole schema as one literal. This builds the module from that instead.
"""

import ast
import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder


class _SchemaImporter(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not (name.startswith("mlagents_envs.communicator_objects.") and name.endswith("_pb2")):
            return None
        if spec := PathFinder.find_spec(name, path):
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        nodes = ast.walk(ast.parse(Path(str(module.__file__)).read_bytes()))
        call: Any = next(node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "serialized_pb")
        schema = call.args[0].value.encode("latin-1")
        for dependency in descriptor_pb2.FileDescriptorProto.FromString(schema).dependency:
            import_module(dependency.removesuffix(".proto").replace("/", ".") + "_pb2")
        file = vars(module)["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(schema)
        builder.BuildMessageAndEnumDescriptors(file, vars(module))
        builder.BuildTopDescriptorsAndMessages(file, module.__name__, vars(module))


def install() -> None:
    sys.meta_path.insert(0, _SchemaImporter())
