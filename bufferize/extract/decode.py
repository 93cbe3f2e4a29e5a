"""Give the e-graph's terms their meaning: which tensors each primitive needs, and what it costs."""

import re
from collections import defaultdict

from bufferize.cost.work import CostModel
from bufferize.egraph.facts import Facts, published
from bufferize.egraph.rulebook import OPTIONS_OF, Rulebook
from bufferize.egraph.saturate import Saturated
from bufferize.extract.dependences import Dependences
from bufferize.extract.problem import CLOBBERS, Decision, Node, Problem, violation
from ir_bridge.ir.errors import CheckError, Rejection
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Alias, Branch, BufferSwap, Hold, Insert, Loop, View
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Shape
from ir_bridge.model.places import Box, Reshape, Step
from ir_bridge.model.plan import AROUND, FILLING, PERMISSIONS, STAND_INS, STORAGE, Kind, Permissions, Term
from ir_bridge.model.settings import memory_space

_NAMES = {kind: re.sub("(?<=[a-z])(?=[A-Z])", "-", kind.value).lower() for kind in Kind}
_ORDER = {kind.value: position for position, kind in enumerate(Kind)}
_QUESTIONS = {"Destination": "destination", "Arrival": "arrival", "Form": "form", "Reaches": "reach"}
_ALLOWED = {_QUESTIONS[decision]: kinds for decision, kinds in OPTIONS_OF.items()}


class _Meaningless(Exception):
    """A term that names no tensor or op of the right sort."""


def decode(function: Function, facts: Facts, saturated: Saturated, book: Rulebook, costs: CostModel) -> Problem:
    decoder = _Decoder(Problem(function, costs, Dependences(function), _permissions(saturated)), facts, saturated, book)
    decoder.create()
    decoder.connect()
    decoder.prune()
    decoder.mark_certain()
    decoder.state_conflicts()
    return decoder.problem


def _permissions(saturated: Saturated) -> Permissions:
    terms = (t for t in saturated.rules if t[0] in PERMISSIONS and (t[0] != "HoldOneSlab" or t[2] > 0))
    rules = {term: tuple(sorted(saturated.rules[term])) for term in sorted(terms, reverse=True)}
    granted = ({t[1]: rules[t] for t in rules if t[0] == name} for name in PERMISSIONS[:5])
    early, splits, lends, at_bound, arms = granted
    slabs = {term[1]: (term[2], rules[term]) for term in rules if term[0] == "HoldOneSlab"}
    retypes = {term[1:]: rules[term][0] for term in rules if term[0] == "Retype"}
    stored = (term for name in STORAGE[::-1] for term in rules if term[0] == name)
    storage = {t[1]: (t[0], memory_space(str(t[2])) if t[2:] else None, rules[t][0]) for t in stored}
    return Permissions(early, splits, lends, slabs, retypes, storage, at_bound, arms)


class _Decoder:
    def __init__(self, problem: Problem, facts: Facts, saturated: Saturated, book: Rulebook) -> None:
        self.problem, self.function, self.facts, self.saturated = problem, problem.function, facts, saturated
        self.required = {name for name, rule in book.rules.items() if rule.file.required} - {"contents-stay"}
        self.decisions: dict[Term, Decision] = {}
        self.options: dict[Term, Node] = {}
        self.dead: list[Node] = []

    def create(self) -> None:
        problem, rules = self.problem, self.saturated.rules
        for key in sorted(self.saturated.options, key=lambda term: (term[1], term)):
            for term in sorted(self.saturated.options[key], key=lambda term: (_ORDER[term[0]], term)):
                names = tuple(sorted(rules.get(term, ())))
                try:
                    self.offer(self.decision(key), term, names)
                except (_Meaningless, KeyError, IndexError):
                    offer = f"({' '.join(map(str, term))}) for ({' '.join(map(str, key))})"
                    fault = f"a rule offers {offer}, which names nothing of that sort"
                    raise Rejection(fault, None, self.function.label, [term], names) from None
        for value in self.function.tensors:
            if value not in problem.forms:
                self.decision(("Form", value.number))
        for op in self.function.ops:
            if op.behaviour and not isinstance(op.behaviour, Hold):
                self.run_option(op)

    def decision(self, key: Term) -> Decision:
        if key not in self.decisions:
            value = self.facts.values.get(key[1])
            op = self.function.definer(value) if value else self.facts.ops[key[1]]
            self.decisions[key] = decision = Decision(_QUESTIONS[key[0]], op, value, key[1])
            is_hold = isinstance(op.behaviour, Hold)
            if decision.kind == "arrival" and (is_hold or (isinstance(op.behaviour, Insert) and not value)):
                self.problem.arrivals[op] = decision
            elif value and decision.kind == ("destination" if is_hold else "form"):
                self.problem.forms[value] = decision
            elif decision.kind != "reach":
                raise _Meaningless
            self.problem.decisions.append(decision)
        return self.decisions[key]

    def offer(self, decision: Decision, term: Term, rules: tuple[str, ...]) -> None:
        kind = Kind(term[0])
        if kind not in _ALLOWED[decision.kind] or term[1] != decision.position:
            raise _Meaningless
        option = Node(kind, decision.op, rules=rules, name=_NAMES[kind], term=term, decision=decision)
        option.safe = decision.kind != "reach" and not self.required.isdisjoint(rules)
        self.resolve(option, term)
        source = option.source
        if source and (kind in FILLING or kind in STAND_INS):
            moved = kind in STAND_INS and decision.value and source.space != decision.value.space
            if moved or not self.function.sees(option.op, source) or _crosses_seal(option.op, source):
                return
        decision.options.append(option)
        self.options[term] = option

    def resolve(self, option: Node, term: Term) -> None:
        """Find the neighbour that the option names."""
        kind, op, value, values = option.kind, option.op, option.decision.value, self.facts.values
        behaviour, join = op.behaviour, value and self.function.joins.get(value)
        if kind in AROUND and not (
            isinstance(behaviour, Hold) and behaviour.user and getattr(behaviour.user.behaviour, "window", None)
        ):
            raise _Meaningless
        if kind in FILLING or kind in STAND_INS:
            option.source = values[term[2]]
            if option.source.buffered == (kind in FILLING):
                raise _Meaningless
            option.steps = _steps(self.facts.steps[term[3]]) if kind in (Kind.VIEW_OF, Kind.ARRANGED) else ()
            option.name += f":{self.label(option.source)}"
            self.check_type(option)
        elif kind is Kind.OVERWRITE:
            if not (isinstance(behaviour, Hold) and behaviour.user and behaviour.user.operands[term[2]].buffered):
                raise _Meaningless
            option.source, option.name = behaviour.user.operands[term[2]], f"overwrite:{term[2]}"
        elif kind in (Kind.INTO, Kind.FOUND):
            self.aim(option, term[2])
        elif kind in (Kind.STAY, Kind.PASS):
            if not (join and join.carried):
                raise _Meaningless
            option.source = join.sources[0][0] if kind is Kind.STAY else None
        elif kind in (Kind.RELEASE, Kind.UNUSED):
            if not isinstance(behaviour, BufferSwap):
                raise _Meaningless
            option.source = op.operands[0] if kind is Kind.RELEASE else None
        elif kind is Kind.COMPUTED and not join:
            if isinstance(behaviour, View):
                option.source, option.steps = op.operands[0], _steps(behaviour.step)
            elif isinstance(behaviour, Insert):
                option.source = op.operands[1]
            elif isinstance(behaviour, Access):
                option.source = next((op.operands[w.slot] for w in behaviour.writes if w.result is value), None)
        elif kind is Kind.IN_PLACE or (option.decision.kind == "arrival" and kind is not Kind.DISCARD):
            option.source = op.operands[0]

    def check_type(self, option: Node) -> None:
        """A place of another rank or element type cannot even be tried."""
        op, source = option.op, option.source
        value = option.decision.value or op.operands[0]
        assert source is not None
        if option.kind in FILLING:
            fits = source.type == value.tensor.element
        else:
            shape: Shape | None = source.shape
            fits = source.tensor.element == value.tensor.element
            for step in option.steps:
                fits &= shape is not None and (isinstance(step, Reshape) or len(step.axes) == len(shape))
                shape = step.shape
            fits &= (shape is None) == (value.shape is None) and len(shape or ()) == len(value.shape or ())
        if not fits:
            fault = f"'{(op.source or op).name}' would get a {source.type.text} in place of a {value.type.text}"
            raise Rejection(fault, self.function.locate(op), self.function.label, [option.term], option.rules)

    def aim(self, option: Node, number: int) -> None:
        value = option.decision.value
        assert value is not None
        target = option.target = self.facts.values.get(number) or self.facts.ops[number]
        if isinstance(target, Value):
            option.source, shape = target, target.shape
        elif isinstance(target.behaviour, Insert):
            option.source, option.steps, shape = (
                target.operands[1],
                _steps(target.behaviour.window),
                target.operands[0].shape,
            )
        elif isinstance(target.behaviour, Access) and (remap := target.behaviour.remap) and remap[1]:
            option.source, shape = target.operands[-1], target.operands[remap[0]].sizes
            axes = [remap[1].axes.index(n) if n in remap[1].axes else None for n in range(len(remap[1].shape))]
            option.steps = (Box.remap(axes, shape),)
            option.transpose = target
        else:
            raise _Meaningless
        if (
            value.shape != shape
            and value.shape is not None
            and (option.kind is Kind.INTO or len(value.shape) != len(shape or ()))
        ):
            option.steps += (Reshape(value.shape),)
        option.name += f":{self.label(target) if isinstance(target, Value) else target.label}"

    def label(self, value: Value) -> str:
        op = self.function.definer(value)
        if value.owner:
            return (op.label or "scalar") + (f"#{op.results.index(value)}" if len(op.results) > 1 else "")
        assert value.block is not None
        region = f".{op.blocks.index(value.block)}" if len(op.blocks) > 1 else ""
        return f"{op.label}{region}%{value.block.arguments.index(value)}"

    def run_option(self, op: Op) -> None:
        """An op with one tensor for a result runs if that tensor is computed. Others get a decision of their own."""
        option: Node | None
        if len(op.results) == 1 and op.result.buffered and not isinstance(op.behaviour, (Loop, Branch)):
            decision = self.problem.forms[op.result]
            if op in self.function.always:
                self.dead += [option for option in decision.options if option.kind in STAND_INS and not option.safe]
            option = next((option for option in decision.options if option.kind is Kind.COMPUTED), None)
        else:
            self.problem.decisions.append(decision := Decision("run", op, None, op.number))
            decision.options.append(option := Node(Kind.RUNS, op, name="runs", decision=decision, safe=True))
        if option:
            self.problem.runs[op] = self.options["Runs", op.number] = option

    def connect(self) -> None:
        problem = self.problem
        problem.roots = self.certain_inside(self.function.op)
        for decision in problem.decisions:
            for offered in decision.options:
                try:
                    offered.needs = self.needs(offered)
                except KeyError:  # It needs a decision for which no rule offers anything.
                    self.dead.append(offered)
        constraints = self.saturated.constraints
        option: Node | None
        for term, required in constraints["requires"]:
            if option := self.options.get(term):
                (
                    option.requires.append(self.options[required])
                    if required in self.options
                    else self.dead.append(option)
                )
        for term, key in constraints["needs"]:
            if option := self.options.get(term):
                (option.needs.append(self.decisions[key]) if key in self.decisions else self.dead.append(option))
        self.dead += [self.options[term] for (term,) in constraints["impossible"] if term in self.options]

    def certain_inside(self, op: Op) -> list[Decision]:
        forms, runs = self.problem.forms, self.problem.runs
        found = []
        for block in op.blocks:
            if block.owner is op or op is self.function.op:
                found += [
                    forms[v] for v in block.arguments if v in self.function.measured or v in self.function.arguments
                ]
                found += [
                    runs[child].decision for child in block.ops if child in self.function.always and child in runs
                ]
        return found

    def needs(self, option: Node) -> list[Decision]:
        problem, function, forms = self.problem, self.function, self.problem.forms
        op, value, kind = option.op, option.decision.value, option.kind
        found: list[Decision] = []
        if option.source and option.source.buffered:
            found.append(forms[option.source])
        if option.decision.kind == "destination":
            found.append(problem.arrivals[op])
        elif problem.runs.get(op) is option:
            behaviour = op.behaviour
            if isinstance(behaviour, Insert):
                found += [forms[op.operands[1]], problem.arrivals[op]]
            elif isinstance(behaviour, (Access, Alias)):
                found += [forms[v] for v in (*op.operands, *op.results) if v.buffered and v is not value]
            found += [forms[result] for result in op.results if result in function.measured and result is not value]
            found += self.certain_inside(op)
        elif kind in (Kind.RELEASE, Kind.UNUSED):
            found += [forms[operand] for operand in op.operands]
        elif value and op in problem.runs and kind in (Kind.COMPUTED, Kind.STAY, Kind.PASS):
            found.append(problem.runs[op].decision)
            if join := function.joins.get(value):
                found += [forms[join.follows]] if join.follows else [forms[source] for source, _ in join.sources]
                found += [problem.runs[insert].decision for insert in published(function, value)]
        return list(dict.fromkeys(found))

    def prune(self) -> None:
        """Drop the options that need what no rule offers."""
        problem = self.problem
        dependents: dict[Node | Decision, list[Node]] = defaultdict(list)
        for decision in problem.decisions:
            for option in decision.options:
                for need in option.needs:
                    dependents[need].append(option)
                for required in option.requires:
                    dependents[required].append(option)
        pending = [*self.dead, *(o for d in problem.decisions if not d.options for o in dependents[d])]
        while pending:
            option = pending.pop()
            if option in option.decision.options:
                option.decision.options.remove(option)
                pending += dependents[option] + ([] if option.decision.options else dependents[option.decision])
        if blocked := next((root for root in problem.roots if not root.options), None):
            raise CheckError("no rule in use gives this op a buffer", self.function.locate(blocked.op))
        problem.decisions = [decision for decision in problem.decisions if decision.options]
        for decision in problem.decisions:
            for option in decision.options:
                problem.register(option)
                if decision.kind != "reach":
                    option.price, option.cost = problem.costs.weigh(option)
        self.options = {term: option for term, option in self.options.items() if option.number >= 0}

    def mark_certain(self) -> None:
        pending = list(self.problem.roots)
        while pending:
            decision = pending.pop()
            if not decision.certain:
                decision.certain = True
                pending += _always_needed(decision, 3 if decision.kind == "form" and len(decision.options) > 1 else 1)

    def state_conflicts(self) -> None:
        problem, ops, constraints = self.problem, self.facts.ops, self.saturated.constraints
        problem.unread = {value for number in self.saturated.unread if (value := self.facts.values.get(number))}
        for terms in constraints["excludes"]:
            first, second = (self.options.get(term) for term in terms)
            if first and second:
                first.excludes.append(second)
                second.excludes.append(first)
                problem.learn([violation([first, second], "two options exclude each other", first.op)])
        rivals: dict[tuple[int, ...], list[Node]] = defaultdict(list)
        for term, *group in constraints["competes"]:
            rivals[tuple(group)] += [self.options[term]] if term in self.options else []
        problem.rivals = [options for options in rivals.values() if len(options) > 1]
        for write_term, writer, read_term, reader in constraints["conflict"]:
            write, read = self.options.get(write_term), self.options.get(read_term)
            if write and read and ops.get(writer) in problem.runs and reader in ops:
                reasons = [write, read, problem.runs[ops[writer]]]
                reasons += [problem.runs[ops[reader]]] if ops[reader] in problem.runs else []
                move = problem.move(ops[reader], ops[writer])
                definition = self.function.definer(write.source) if write.source else None
                problem.learn([violation(reasons, CLOBBERS, ops[writer], [move], ops[reader], definition)])


def _crosses_seal(op: Op, source: Value) -> bool:
    block = op.block
    while source.buffered and source not in op.operands and block and block.owner and block is not source.block:
        if isinstance(block.owner.behaviour, Loop) and block.owner.behaviour.sealed:
            return True
        block = block.parent
    return False


def _always_needed(decision: Decision, depth: int) -> set[Decision]:
    """What each of its options needs, at most so many steps away."""
    needs = [set(option.needs) for option in decision.options]
    if depth > 1:
        needs = [found.union(*(_always_needed(need, depth - 1) for need in found)) for found in needs]
    return set.intersection(*needs)


def _steps(step: Step | None) -> tuple[Step, ...]:
    return () if step is None else (step,)
