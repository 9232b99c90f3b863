"""Gather a function and all that it uses from our modules into the text of one file."""

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module

OURS = "icl_core"
AVAILABLE = {*sys.stdlib_module_names, "pytrinamic", "serial"}  # pytrinamic brings pyserial along


class _Module:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines = inspect.getsource(import_module(name)).splitlines()
        self.tree = ast.parse("\n".join(self.lines))
        self.bindings = {bound: statement for statement in self.tree.body for bound in _bound_names(statement)}

    def text(self, statements: set[ast.stmt]) -> str:
        """In their own order, with the comments above them."""
        parts, after_block = [f"# {self.name}: {(ast.get_docstring(self.tree) or '').splitlines()[0]}\n"], False
        for statement in sorted(statements, key=lambda each: each.lineno):
            first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))) - 1
            while self.lines[first - 1].startswith("#"):
                first -= 1
            is_block = isinstance(statement, ast.FunctionDef | ast.ClassDef)
            parts += ["\n"] * (is_block or after_block) + self.lines[first : statement.end_lineno]
            after_block = is_block
        return "\n".join(parts)


def _bound_names(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        yield from (alias.name for alias in statement.names if alias.asname is None)
        yield from (alias.asname for alias in statement.names if alias.asname)
    elif isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        yield from (node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))


_module = cache(_Module)


@cache
def standalone_source(entry: Callable[..., object]) -> str:
    """Definitions are copied as they are written. A name that two modules define, or a missing library, is a bug."""
    imports: set[str] = set()
    used: dict[str, set[ast.stmt]] = defaultdict(set)
    needs: dict[str, list[str]] = defaultdict(list)
    homes: dict[str, str] = {}

    def claim(name: str, home: str) -> None:
        if homes.setdefault(name, home) != home:
            raise ImportError(f"{name} comes from both {homes[name]} and {home}.")

    def take(module: _Module, name: str) -> None:
        statement = module.bindings[name]
        if isinstance(statement, ast.Import | ast.ImportFrom):
            origin = getattr(statement, "module", None)
            alias = next(each for each in statement.names if name == (each.asname or each.name))
            if origin and origin.startswith(OURS) and not alias.asname:
                needs[module.name].append(origin)
                take(_module(origin), name)
            elif (origin or alias.name).partition(".")[0] in AVAILABLE:
                claim(name, origin or alias.name)
                imports.add(f"from {origin} " * bool(origin) + f"import {ast.unparse(alias)}")
            else:
                raise ImportError(f"{module.name} needs {origin or alias.name}, which a stand-alone file lacks.")
        elif statement not in used[module.name]:
            used[module.name].add(statement)
            for bound in _bound_names(statement):
                claim(bound, module.name)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and node.id in module.bindings:
                    take(module, node.id)

    take(_module(entry.__module__), entry.__name__)
    texts = [_module(name).text(used[name]) for name in TopologicalSorter(needs).static_order() if used[name]]
    return "\n\n\n".join(["\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line))), *texts])
