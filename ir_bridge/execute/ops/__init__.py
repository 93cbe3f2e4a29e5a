"""What the interpreter knows of each op, by dialect."""

from ir_bridge.execute.interpreter import Handler
from ir_bridge.execute.ops import arithmetic, control, linalg, memref, tasks, vector

SEMANTICS: dict[str, Handler] = {
    **arithmetic.semantics,
    **control.semantics,
    **linalg.semantics,
    **memref.semantics,
    **tasks.semantics,
    **vector.semantics,
}
