"""The names that C has taken, and the module's symbols that would take their place when the program is linked."""

from typing import Any

from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.decode import file_location

KEYWORDS = frozenset(
    """auto bool break case char const continue default do double else enum extern false float for goto if inline int
    long register restrict return short signed sizeof static struct switch true typedef union unsigned void volatile
    while""".split()  # noqa: SIM905
)
_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim
    floor fma fmax fmaximum fmin fminimum fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb
    lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round roundeven scalbln scalbn sin
    sincos sinh sqrt tan tanh tgamma trunc"""
_OTHERS = """abort abs aligned_alloc atexit atof atoi atol bcmp bsearch bzero calloc clock close div exit fclose feof
    ferror fflush fgetc fgets fopen fprintf fputc fputs fread free fscanf fseek fstat ftell fwrite getc getchar getenv
    isatty labs ldiv llabs longjmp lseek main malloc memchr memcmp memcpy memmove memset mmap munmap open perror printf
    putc putchar puts qsort raise rand read realloc remove rename rewind sbrk scanf setbuf setjmp setvbuf signal
    snprintf sprintf srand sscanf stderr stdin stdout strcat strchr strcmp strcpy strlen strncat strncmp strncpy strrchr
    strstr strtod strtof strtol strtoll strtoul system time vfprintf vprintf vsnprintf write"""
_LIBRARY = frozenset([*(name + kind for name in _MATH.split() for kind in ("", "f", "l")), *_OTHERS.split()])
_RUNTIME = ("__aeabi_", "__gnu_", "__extend", "__trunc", "__pow", "__float", "__fix", "__div", "__mul", "_mlir_ciface_")


def avoid_library_names(module: Any, file: str) -> None:
    """The object's own calls, and those of the C program, would reach the module's definition. A private one is
    renamed, and a public one refused."""
    table = ir.SymbolTable(module.operation)
    for op in [view.operation for view in module.operation.regions[0].blocks[0].operations]:
        is_defined = "initial_value" in op.attributes or (op.name == "func.func" and len(op.regions[0].blocks))
        name = op.attributes["sym_name"].value if is_defined else ""
        if name not in _LIBRARY and not name.startswith(_RUNTIME):
            continue
        if "private" not in str(op.attributes.get("sym_visibility")):
            hint = "rename it; --entry-name does so for the only public function"
            raise BufferizeError(f"the C library has the name '{name}' too", file_location(op.location, file), hint)
        renamed = f"own_{name}"
        while renamed in table:
            renamed += "_"
        ir.SymbolTable.replace_all_symbol_uses(name, renamed, module.operation)
        ir.SymbolTable.set_symbol_name(op, renamed)
