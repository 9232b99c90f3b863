"""Translate a small subset of Python to C99, so that firmware and Python run one source.

Numbers are floats, and a loop's counter is an int. A mutable dataclass is a struct that is passed by pointer. A frozen
one is constant; if the header has only one of it, it is not passed at all, and the compiler folds its numbers into the
code. Whatever else a function holds raises `NotImplementedError`.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin

_SCALARS: dict[object, str] = {float: "float", bool: "bool", None: "void"}
_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.And: "&&", ast.Or: "||"}
_OPERATORS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.USub: "-", ast.Not: "!"}
_COMPOUND = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp)
_INDENT = "    "


class CSource:
    """`constants` are the dataclasses of which there is one. `given` names the functions that the header itself has."""

    def __init__(self, prefix: str, constants: Sequence[Any], given: Sequence[str], macros: Mapping[str, str]) -> None:
        self.prefix, self.constants = prefix, {type(constant): constant for constant in constants}
        self._given, self._macros = set(given), macros
        self._parts: dict[object, str] = {}  # each after all that it uses

    def text(self, functions: Sequence[Callable[..., object]]) -> str:
        """These functions, after every type, constant and function that they need."""
        for function in functions:
            self.function(function)
        return "\n\n".join(self._parts.values())

    def name(self, thing: Any) -> str:
        return f"{self.prefix}_{thing.__name__.strip('_').lower()}"

    def function(self, function: Any) -> str:
        function = getattr(function, "py_func", function)  # numba keeps the original there
        if function.__name__ not in self._given and function not in self._parts:
            self._parts[function] = _comment(function.__doc__) + _Function(self, function).text()
        return self.name(function)

    def type(self, kind: Any) -> str:
        if not is_dataclass(kind):
            return _SCALARS.get(kind, "float")
        if kind not in self._parts:
            members = "".join(f"{_INDENT}{member};\n" for member in self._members(kind))
            about = None if str(kind.__doc__).startswith(f"{kind.__name__}(") else kind.__doc__  # type: ignore[union-attr]
            self._parts[kind] = f"{_comment(about)}typedef struct {{\n{members}}} {self.name(kind)};"
        return self.name(kind)

    def _members(self, kind: Any) -> Iterator[str]:
        for field in fields(kind):
            if get_origin(field.type) is list:
                yield f"float {field.name}[{len(getattr(kind(), field.name))}]"
            elif get_origin(field.type) is not tuple:
                yield f"{self.type(field.type)} {field.name}"

    def constant(self, kind: Any) -> str:
        name, value = f"{self.name(kind)}_values", self.constants[kind]
        if name not in self._parts:
            lines = "".join(f"{_INDENT}{text}, /* {field} */\n" for field, text in self._values(value))
            self._parts[name] = f"static const {self.type(kind)} {name} = {{\n{lines}}};"
        return name

    def array(self, kind: Any, field: str) -> tuple[str, str, int]:
        """A constant's tuple of dataclasses: its type, name and length."""
        name, items = f"{self.prefix}_{field}", getattr(self.constants[kind], field)
        item = get_args(kind.__annotations__[field])[0]
        if name not in self._parts:
            rows = [[text for _, text in self._values(each)] for each in items] or [["0"] * len(fields(item))]
            lines = "".join(f"{_INDENT}{{{', '.join(row)}}},\n" for row in rows)
            self._parts[name] = f"static const {self.type(item)} {name}[] = {{\n{lines}}};"
        return self.type(item), name, len(items)

    def _values(self, value: Any) -> Iterator[tuple[str, str]]:
        for field in fields(value):
            if get_origin(field.type) is not tuple:
                yield field.name, self._macros.get(field.name) or _literal(getattr(value, field.name))


class _Function:
    def __init__(self, source: CSource, function: Any) -> None:
        self.source, self.function = source, function
        self.kinds: dict[str, Any] = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
        self.locals: dict[str, str] = {}

    def text(self) -> str:
        source = self.source
        (definition,) = ast.parse(inspect.getsource(self.function)).body
        assert isinstance(definition, ast.FunctionDef)
        parameters = [self._parameter(name, kind) for name, kind in self.kinds.items() if kind not in source.constants]
        body = list(self._block(definition.body[bool(self.function.__doc__) :]))
        for kind in dict.fromkeys(self.locals.values()):
            body.insert(0, f"{_INDENT}{kind} {', '.join(name for name, its in self.locals.items() if its == kind)};")
        returned = source.type(self.function.__annotations__["return"])
        heading = f"static inline {returned} {source.name(self.function)}({', '.join(parameters)})"
        return "\n".join([_folded(heading), "{", *map(_folded, body), "}"])

    def _parameter(self, name: str, kind: Any) -> str:
        if not hasattr(kind, "__dataclass_params__"):
            return f"{self.source.type(kind)} {name}"
        return f"{'const ' * kind.__dataclass_params__.frozen}{self.source.type(kind)} *{name}"

    def _block(self, statements: Sequence[ast.stmt]) -> Iterator[str]:
        return (_INDENT + line for statement in statements for line in self._statement(statement))

    def _statement(self, node: ast.stmt) -> Sequence[str]:
        match node:
            case ast.Assign(targets=[target], value=value):
                if isinstance(target, ast.Name) and target.id not in self.kinds:
                    self.locals[target.id] = "bool" if isinstance(value, ast.BoolOp | ast.Compare) else "float"
                return [f"{self._value(target)} = {self._value(value)};"]
            case ast.AugAssign(target=target, op=op, value=value):
                return [f"{self._value(target)} {_OPERATORS[type(op)]}= {self._value(value)};"]
            case ast.Return(value=ast.expr() as value):
                return [f"return {self._value(value)};"]
            case ast.Expr(value=ast.Call() as call):
                return [f"{self._value(call)};"]
            case ast.If(test=test, body=body, orelse=[]):
                return [f"if ({self._value(test)}) {{", *self._block(body), "}"]
            case ast.For(target=ast.Name(id=name), iter=ast.Call(func=ast.Name(id="range"), args=[count]), body=body):
                self.kinds[name], counter = int, "count" if name == "_" else name
                return [_counting(counter, self._value(count)), *self._block(body), "}"]
            case ast.For(target=ast.Name(id=name), iter=ast.Attribute(value=ast.Name(id=owner), attr=field), body=body):
                kind, array, length = self.source.array(self.kinds[owner], field)
                self.kinds[name] = object
                item = f"{_INDENT}const {kind} *{name} = &{array}[each];"
                return [_counting("each", str(length)), item, *self._block(body), "}"]
        raise NotImplementedError(f"No C for: {ast.unparse(node)}")

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=value):
                return _literal(value)
            case ast.Name(id=name):
                return name if name in self.kinds or name in self.locals else _literal(self.function.__globals__[name])
            case ast.Attribute(value=ast.Name(id=name), attr=field):
                kind = self.kinds[name]
                return f"{self.source.constant(kind)}.{field}" if kind in self.source.constants else f"{name}->{field}"
            case ast.Attribute(value=owner, attr=field):
                return f"{self._value(owner)}.{field}"
            case ast.Subscript(value=array, slice=index):
                return f"{self._value(array)}[{self._value(index)}]"
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)] + self._operand(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return f"{self._operand(left)} {_OPERATORS[type(op)]} {self._operand(right)}"
            case ast.Compare(left=left, ops=[relation], comparators=[right]):
                return f"{self._operand(left)} {_OPERATORS[type(relation)]} {self._operand(right)}"
            case ast.BoolOp(op=joint, values=values):
                return f" {_OPERATORS[type(joint)]} ".join(map(self._operand, values))
            case ast.IfExp(test=test, body=body, orelse=other):
                return f"{self._operand(test)} ? {self._operand(body)} : {self._operand(other)}"
            case ast.Call(func=ast.Name(id="int" | "float" as kind), args=[argument]):
                return f"({kind}){self._operand(argument)}"
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(self.function.__globals__.get(name) or _BUILT_IN[name], arguments)
        raise NotImplementedError(f"No C for: {ast.unparse(node)}")

    def _operand(self, node: ast.expr) -> str:
        return f"({self._value(node)})" if isinstance(node, _COMPOUND) else self._value(node)

    def _call(self, function: Any, arguments: Sequence[ast.expr]) -> str:
        kinds = [*getattr(getattr(function, "py_func", function), "__annotations__", {}).values(), float, float]
        passed = [
            "&" * (is_dataclass(kind) and isinstance(argument, ast.Attribute)) + self._value(argument)
            for argument, kind in zip(arguments, kinds, strict=False)
            if kind not in self.source.constants
        ]
        return f"{self.source.function(function)}({', '.join(passed)})"


_BUILT_IN = {function.__name__: function for function in (abs, min, max)}


def _counting(counter: str, count: str) -> str:
    return f"for (int {counter} = 0; {counter} < {count}; {counter}++) {{"


def _literal(value: Any) -> str:
    if isinstance(value, int):
        return str(value).lower()
    # Nine digits hold any float. A compiler warns of what rounds to zero.
    digits = f"{float(value) if abs(value) > 1e-30 else 0.0:.9g}"
    return f"{digits}{'.0' * digits.lstrip('-').isdigit()}f"


def _folded(line: str) -> str:
    indent = line[: len(line) - len(line.lstrip())] + 2 * _INDENT
    return textwrap.fill(line, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _comment(text: str | None) -> str:
    if not text:
        return ""
    plain = inspect.cleandoc(text).translate({0xD7: "*", 0x2212: "-", 0x3C0: " pi", 0xB2: "^2", ord("`"): None})
    return "/* " + "\n * ".join(plain.splitlines()).replace("* \n", "*\n") + " */\n"
