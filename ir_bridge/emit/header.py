"""A C header for a freestanding module: each public function with plain pointers, and the sizes that callers need."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite, prod
from typing import Any

from ir_bridge.describe.out_params import RESULT
from ir_bridge.describe.state_sizes import STATE
from ir_bridge.emit.entry import public_functions
from ir_bridge.emit.freestanding import ACCESS, SIZES
from ir_bridge.emit.signatures import WORKSPACE, WORKSPACE_ALIGNMENT
from ir_bridge.ir.attributes import dictionaries, string
from ir_bridge.ir.dialects import SCALE, ZERO_POINT
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import MemRefType, Type
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.data_layout import index_bits
from ir_bridge.mlir.read import SIGNATURE, Module
from ir_bridge.model.settings import C_NAME
from ir_bridge.model.sizes import MAX_DIM

SCALARS = {"f32": "float", "f64": "double", "i1": "bool"} | {
    f"{sign}i{width}": f"{'u' * (sign == 'u')}int{width}_t" for sign in ("", "s", "u") for width in (8, 16, 32, 64)
}
_ELEMENTS = SCALARS | {"f16": "uint16_t", "bf16": "uint16_t", "complex<f32>": "float", "complex<f64>": "double"}
_FORMULA = re.compile(r"(?:arg\d+(?:_dim\d+)?|min\(|max\(|-?\d+|[()]|, | [+*/] )+")


def interfaces(module: Module, alignment: int) -> list["Interface"]:
    """`alignment` is the one with which the module was bufferized."""
    if not (functions := public_functions(module.op)):
        raise BufferizeError("there is no public function to write a header for", module.locate(None))
    found = [Interface(module, function, alignment or 1) for function in functions]
    owners: dict[str, Interface] = {}
    for one in found:
        for name in (*one.macros, *(f"{one.name}_{helper}" for helper in ("run", "min", "max"))):
            if (other := owners.setdefault(name, one)) is not one:
                raise one.refusal(f"'{other.name}' needs the name {name} too", "rename one of the two")
    return found


def c_header(functions: list["Interface"], declares: bool = False) -> str:
    """With `declares`, a C file defines each `NAME_run`. Otherwise the header does, around MLIR's C interface."""
    guard = f"{functions[0].name.upper()}_BUFFERIZE_H"
    lines = ["/* Written by bufferize. Arrays are dense and row-major, and must not overlap one that is written. */"]
    lines += [f"#ifndef {guard}", f"#define {guard}", "", "#include <stdbool.h>", "#include <stdint.h>", ""]
    lines += ["#ifdef __cplusplus", 'extern "C" {', "#endif", ""]
    lines += [line for function in functions for line in (*function.lines(declares), "")]
    return "\n".join([*lines, "#ifdef __cplusplus", "}", "#endif", "", "#endif", ""])


@dataclass
class Interface:
    module: Module
    function: Op
    alignment: int
    macros: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)  # Of the wrapper.
    checks: list[str] = field(default_factory=list)
    locals: list[str] = field(default_factory=list)  # The sizes of results.
    arguments: list[list[str]] = field(default_factory=list)  # For each of the function's: its name, then its sizes.
    descriptors: list[str] = field(default_factory=list)
    bytes: int | None = 0  # Of all arrays and workspaces, if that has a bound.
    passed: list[tuple[str, str]] = field(default_factory=list)  # To MLIR's C interface: a type and an expression.

    def __post_init__(self) -> None:
        self.name = string(self.function, "sym_name")
        if not C_NAME.fullmatch(self.name):
            raise self.refusal("its name is no C identifier", "give it another with --entry-name")
        self.index = SCALARS.get(f"i{index_bits(self.module.op.original)}", "")
        if not self.index.startswith("int"):
            raise self.refusal("C has no integer of the width that the data layout gives to index")
        inputs, self.results = self.function.attributes[SIGNATURE]
        outs = spaces = 0
        for position, (kind, marks) in enumerate(
            zip(inputs, dictionaries(self.function, "arg_attrs", len(inputs)), strict=True)
        ):
            if not isinstance(kind, MemRefType):
                self.parameters.append(f"{self.scalar(kind)} arg{position}")
                self.passed.append((self.scalar(kind), f"arg{position}"))
                self.arguments.append([f"arg{position}"])
            elif WORKSPACE in marks:
                suffix = kind.space if kind.space and kind.space.isdecimal() else f"_other{spaces}"
                self.workspace(f"workspace{suffix}" if kind.space else "workspace", kind, marks)
                spaces += 1
            else:
                self.array(f"out{outs}" if RESULT in marks else f"arg{position}", kind, marks)
                outs += RESULT in marks
        self.parameters += [f"{self.scalar(kind)} *value{number}" for number, kind in enumerate(self.results)]

    def refusal(self, reason: str, hint: str = "") -> BufferizeError:
        return BufferizeError(
            f"cannot write a header for '{self.name}': {reason}", self.module.locate(self.function), hint
        )

    def scalar(self, kind: Type) -> str:
        if kind.text == "index":
            return self.index
        if kind.text not in SCALARS:
            raise self.refusal(f"C cannot pass or return {kind.text} by value")
        return SCALARS[kind.text]

    def define(self, name: str, value: object) -> str:
        self.macros[macro := f"{self.name}_{name}".upper()] = value
        return macro

    def workspace(self, name: str, kind: MemRefType, marks: dict[str, Any]) -> None:
        size = self.define(f"{name}_size", (kind.shape or (0,))[0])
        alignment = self.define(f"{name}_alignment", int(marks.get(WORKSPACE_ALIGNMENT, self.alignment)))
        self.notes.append(
            f"{name}: {size} bytes of scratch memory{f' in space {_plain(kind.space)}' if kind.space else ''}"
        )
        self.parameters.append(f"void *{name}")
        self.checks.append(f"if ((uintptr_t){name} % {alignment} != 0) return 2;")
        self.descriptor(name, [size])
        self.count(kind.shape or (), 1)

    def count(self, capacity: Sequence[int | None], width: int | None) -> None:
        factors = [factor for factor in (*capacity, width) if factor is not None]
        self.bytes = self.bytes + prod(factors) if self.bytes is not None and len(factors) > len(capacity) else None

    def array(self, name: str, kind: MemRefType, marks: dict[str, Any]) -> None:
        if kind.shape is None or not kind.is_identity:
            raise self.refusal(f"{kind.text} is not a dense array of known rank")
        is_read = ACCESS in marks and marks[ACCESS].value == "read"
        element = self.index if kind.element.text == "index" else _ELEMENTS.get(kind.element.text, "void")
        self.parameters.append(f"{'const ' * is_read}{element} *{name}")
        bounds = [int(most) for most in marks.get(MAX_DIM, [-1] * len(kind.shape))]
        formulas = [text.value for text in marks[SIZES]] if SIZES in marks and RESULT in marks else [""] * len(bounds)
        self.define(f"{name}_rank", len(kind.shape))
        sizes, shown, capacity = [], [], list[int | None]()
        for axis, (size, most, formula) in enumerate(zip(kind.shape, bounds, formulas, strict=True)):
            dimension = f"{name}_dim{axis}"
            sizes.append(dimension if size is None else self.define(dimension, size))
            shown.append(str(size) if size is not None else formula if _FORMULA.fullmatch(formula) else dimension)
            capacity.append(size if size is not None or most < 0 else most)
            limit = f" || {dimension} > {self.define(f'{dimension}_max', most)}" if size is None and most >= 0 else ""
            if size is None and _FORMULA.fullmatch(formula):
                expression = re.sub(r"\b(min|max)\(", rf"{self.name}_\1(", formula)
                self.locals.append(f"{self.index} {dimension} = {expression};")
            elif size is None:
                self.parameters.append(f"{self.index} {dimension}")
                self.checks.append(f"if ({dimension} < 0{limit}) return 1;")
        if None not in capacity:
            self.define(f"{name}_{'max_' * (None in kind.shape)}elements", prod(size or 0 for size in capacity))
        self.count(capacity, kind.element.size)
        if isinstance(scale := marks.get(SCALE), ir.FloatAttr) and isfinite(scale.value):
            self.define(f"{name}_scale", f"{scale.value:#.9g}f")
        if isinstance(zero := marks.get(ZERO_POINT), ir.IntegerAttr):
            self.define(f"{name}_zero_point", f"({zero.value})")
        role = "read" if is_read else "written" if RESULT in marks else "may be overwritten"
        role = f"state, replaced by result {int(marks[STATE])}" if STATE in marks else role
        self.notes.append(f"{name}: {_plain(kind.element.text)}[{', '.join(shown)}], {role}")
        self.descriptor(name, sizes)

    def descriptor(self, name: str, sizes: list[str]) -> None:
        strides = [" * ".join(sizes[axis + 1 :]) or "1" for axis in range(len(sizes))]
        numbers = ", ".join(["0", *sizes, *(f"({self.index}){stride}" for stride in strides)])
        kind = f"struct {{ const void *allocated, *aligned; {self.index} numbers[{1 + 2 * len(sizes)}]; }}"
        self.arguments.append([name, *sizes])
        self.descriptors.append(f"{kind} {name}_memref = {{{name}, {name}, {{{numbers}}}}};")
        self.passed.append(("void *", f"&{name}_memref"))

    @property
    def signature(self) -> str:
        return f"int {self.name}_run(\n" + ",\n".join(f"    {one}" for one in self.parameters or ["void"]) + ")"

    def lines(self, declares: bool) -> list[str]:
        index, (interface, body) = self.index, self.call()
        helpers = [
            f"static inline {index} {self.name}_{name}({index} a, {index} b) {{ return a {sign} b ? a : b; }}"
            for name, sign in (("min", "<"), ("max", ">"))
            if any(f"{self.name}_{name}(" in line for line in self.locals)
        ]
        statements = (f"  {line}" for line in (*self.checks, *self.locals, *self.descriptors, *body, "return 0;"))
        return [
            *(f"#define {macro} {value}" for macro, value in self.macros.items()),
            *([] if declares else ["", interface]),
            *helpers,
            "",
            "/* Returns 0, or without running: 1 if a dimension is out of bounds, 2 if a workspace is misaligned.",
            *(f" *   {note}" for note in self.notes),
            " */",
            *([f"{self.signature};"] if declares else [f"static inline {self.signature} {{", *statements, "}"]),
        ]

    def call(self) -> tuple[str, list[str]]:
        """The declaration of MLIR's C interface, and the statements that call it."""
        kinds, passed, returned = [*map(self.scalar, self.results)], self.passed, "void"
        before, prefix, after = [], "", []
        if len(kinds) == 1:
            returned, prefix = kinds[0], "*value0 = "
        elif kinds:  # In memory, LLVM defines only the lowest bit of an i1.
            members = (f"{kind.replace('bool', 'uint8_t')} value{n};" for n, kind in enumerate(kinds))
            before, passed = [f"struct {{ {' '.join(members)} }} values;"], [("void *", "&values"), *passed]
            after = [f"*value{n} = {'1 & ' * (kind == 'bool')}values.value{n};" for n, kind in enumerate(kinds)]
        call = f"{prefix}_mlir_ciface_{self.name}({', '.join(expression for _, expression in passed)});"
        interface = f"{returned} _mlir_ciface_{self.name}({', '.join(kind for kind, _ in passed) or 'void'});"
        return interface, [*before, call, *after]


def _plain(text: str) -> str:
    """What cannot end a comment."""
    return re.sub(r"[^\w<>.#!, ]", "_", text, flags=re.ASCII)
