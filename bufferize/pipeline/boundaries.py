"""Change a module's functions as the options ask, before they are planned. Doing so again changes nothing."""

from collections.abc import Callable, Iterator

from bufferize.options import Options
from bufferize.steering.restructuring import asked_inlining
from ir_bridge.describe.bounds import set_bounds
from ir_bridge.describe.demand import calls_in_the_way
from ir_bridge.describe.inlining import has_dynamic_signature, inline_helpers
from ir_bridge.describe.out_params import add_out_params, split_off_body
from ir_bridge.describe.state import keep_in_place, state_pairs
from ir_bridge.describe.state_sizes import STATE
from ir_bridge.describe.symbol_tables import SymbolTable, function_labels, is_public
from ir_bridge.emit.entry import check_entry_name
from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.read import Module
from ir_bridge.model.sizes import declared_bounds


def prepare(module: Module, tables: Callable[[], Iterator[SymbolTable]], options: Options) -> None:
    functions = [function for table in tables() for function in _defined(table)]
    set_bounds(module, functions, options.bounds)
    check_entry_name(module, options)
    if options.state_in_place:
        _keep_state(module, tables, options)
    for table in tables() if options.results_to_out_params else ():
        add_out_params(module, table, options)
    if options.emit != "memref" or not options.bufferizes("func.func"):
        return
    takes_all = options.workspace_arg or bool(options.space_limits)
    # A callee is planned first, so it would not know the sizes that it gets.
    needs_sizes = options.has_limit or options.state_in_place or any(map(declared_bounds, functions))
    rewrites = not (options.dialects or "none" in options.rewrites or {"narrow", "narrow.egg"} & set(options.without))
    narrows = rewrites and not (options.copy_before_write_in or options.is_replay)
    asked, labels = asked_inlining(options), function_labels(module) if functions[1:] or needs_sizes else {}

    def inline(table: SymbolTable, is_usual: Callable[[Op, Op], bool]) -> bool:
        def is_wanted(caller: Op, call: Op, callee: Op) -> bool:
            usual = is_usual(call, callee) and asked.get(labels.get(callee, ""), True)
            return asked.get(f"{labels.get(caller)}/{call.label}", usual)

        inlined = inline_helpers(table, is_wanted)
        module.inlined += [f"{labels[caller]}/{call.label}" for caller, call in inlined]
        return bool(inlined)

    for table in tables() if labels and (takes_all or needs_sizes) else ():
        inline(table, lambda _, callee: takes_all or has_dynamic_signature(callee))
    is_open = bool(labels)
    while is_open:  # Each round brings up the calls that those of the last one had hidden.
        is_open = False
        for table in tables():
            if (calls := calls_in_the_way(table) if narrows and functions[1:] else ()) or any(asked.values()):
                is_open |= inline(table, lambda call, _: call in calls)
    for site in (site for site, is_wanted in asked.items() if is_wanted and site not in module.inlined):
        raise BufferizeError(f"op '{site}' is no call of a private function that can be inlined", module.locate(None))


def _defined(table: SymbolTable) -> list[Op]:
    return [table.symbols[name] for name in table.calls if table.symbols[name].blocks]


def _keep_state(module: Module, tables: Callable[[], Iterator[SymbolTable]], options: Options) -> None:
    has_state = False
    for table in tables():
        for name in list(table.calls):
            if len((function := table.symbols[name]).blocks) != 1 or not is_public(function):
                continue
            if any(STATE in marks for marks in dictionaries(function, "arg_attrs", 0)):
                has_state = True
            elif pairs := state_pairs(module, function, options.donates):
                if name in table.called:
                    split_off_body(module, table, name)
                keep_in_place(module, function, pairs)
                has_state = True
    if not has_state:
        message = "--state-in-place finds no result that is computed from a donated argument of its type"
        raise BufferizeError(message, module.locate(None), "name the arguments that hold the state with --donate")
