"""Choose the recipes to try: at random, or steered toward those on which some rules fire."""

import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import sqrt

from bufferize.testing.generator import MAX_STEPS, STEP_BYTES, build, kind_table
from bufferize.testing.generator.palette import DRAWN_CHOICES
from bufferize.testing.generator.writer import FIRST_CHOICE, KIND_BYTES, kind_of, with_kind

Recipe = list[bytes]
_USUAL_CHOICES = 24  # Few steps read more of their bytes.
_FEW_STEPS = 4  # A small program is quick to plan.
_VARIED_SHARE = 2 / 3
_RESHAPED_SHARE = 1 / 3  # Of the variations: the same steps on other shapes and types.
_ATTEMPTS = 16  # To get a program that has not been tried.


def random_recipe(seed: int, example: int, max_steps: int = MAX_STEPS) -> Recipe:
    chance = random.Random(f"{seed} {example}")
    return [chance.randbytes(STEP_BYTES) for _ in range(chance.randint(min(2, max_steps), max_steps))]


@dataclass
class _Family:
    """The recipes on which a rule matches the same ops; or else, of those with the same kinds of step, the nearest."""

    nearness: int
    recipes: list[Recipe] = field(default_factory=list)
    varied: int = 0
    has_spare_kind: bool = False  # A family with only some of its kinds has come as near.


class Steering:
    """Varies the recipes that have come nearest to a wanted rule, and gives each such rule the same share.

    The other recipes look for new matches: they take all kinds of step in turn, and now and then repeat a few.
    """

    def __init__(self, rules: Collection[str], skip: Collection[str], seed: int, max_steps: int) -> None:
        self.skip, self.seed, self.max_steps, self.table = skip, seed, max_steps, kind_table(skip)
        self.kinds = {kind: self.table.index(kind) for kind in self.table}
        self.shapes = self.kinds.pop("shapes", None) if len(self.kinds) > 1 else None
        self.families: dict[str, dict[frozenset[str], _Family]] = {rule: {} for rule in sorted(rules)}
        self.turns: list[int] = []  # The kinds that have not had theirs in this round.
        self.tried: set[int] = set()

    def learn(self, recipe: Recipe, nearness: Mapping[str, int], ops: Mapping[str, frozenset[str]] = {}) -> None:
        """`ops` names those that each rule has matched."""
        steps = frozenset(kind_of(step, self.table) for step in recipe) - {"shapes"}
        for rule in self.families.keys() & nearness.keys():
            families, near, kinds = self.families[rule], nearness[rule], ops.get(rule) or steps
            if kinds not in families or families[kinds].nearness < near:
                is_spare = any(other < kinds and one.nearness >= near for other, one in families.items())
                for other, one in families.items():
                    one.has_spare_kind |= kinds < other and one.nearness <= near
                families[kinds] = _Family(near, has_spare_kind=is_spare)
            families[kinds].recipes += [recipe] * (families[kinds].nearness == near)

    def recipe(self, example: int) -> Recipe:
        if not self.families:
            return random_recipe(self.seed, example, self.max_steps)
        chance = random.Random(f"{self.seed} {example} steered")
        families = list(self.families[chance.choice(list(self.families))].values())
        parents = self._parents(families, chance) if families and chance.random() < _VARIED_SHARE else None
        for _ in range(_ATTEMPTS):
            recipe = self._varied(min(chance.choices(parents, k=2), key=len), chance) if parents else self._new(chance)
            program = build(recipe, self.skip)
            if (identity := hash((program.text, str(program.inputs)))) not in self.tried:
                break
        self.tried.add(identity)
        return recipe

    def _parents(self, families: list[_Family], chance: random.Random) -> list[Recipe]:
        """A rule may be right for one kind of match and wrong for another, so no family gets all the variations."""
        families = [one for one in families if not one.has_spare_kind] if chance.random() < 7 / 8 else families
        levels = sorted({one.nearness for one in families}, reverse=True)
        least = [min(one.varied for one in families if one.nearness == level) for level in levels]
        (level,) = chance.choices(levels, [2.0**-rank / sqrt(2 + varied) for rank, varied in enumerate(least)])
        families = [one for one in families if one.nearness == level]
        (family,) = chance.choices(families, [1 / (2 + one.varied) for one in families])
        family.varied += 1
        return family.recipes

    def _step(self, kind: int, chance: random.Random) -> bytes:
        return with_kind(chance.randbytes(STEP_BYTES), kind)

    def _shapes(self, chance: random.Random) -> Recipe:
        return [] if self.shapes is None else [self._step(self.shapes, chance)]

    def _new(self, chance: random.Random) -> Recipe:
        if chance.random() < 1 / 12:
            return self._shapes(chance) + random_recipe(self.seed, chance.getrandbits(32), self.max_steps)
        self.turns = self.turns or chance.sample(list(self.kinds.values()), len(self.kinds))
        count = min(chance.randint(2, _FEW_STEPS), self.max_steps, len(self.turns))
        kinds = [self.turns.pop() for _ in range(count)]
        kinds += chance.choices([*kinds, chance.randrange(len(self.table))], k=chance.choice([0, 0, 1, 2]))
        steps = [self._step(kind, chance) for kind in kinds[: self.max_steps]]
        return self._shapes(chance) * (chance.random() < 2 / 3) + steps

    def _varied(self, parent: Recipe, chance: random.Random) -> Recipe:
        """With other shapes, or with a step dropped, added, repeated or making other choices."""
        start = int(kind_of(parent[0], self.table) == "shapes" and self.shapes is not None and len(parent) > 1)
        shapes, steps = parent[:start], parent[start:]
        if len(steps) <= _FEW_STEPS and self.shapes is not None and chance.random() < _RESHAPED_SHARE:
            return self._shapes(chance) + steps
        if chance.random() < 1 - 1 / len(steps):  # Most steps of a long recipe have no part in the match.
            steps = [step for step in steps if chance.random() < 1 / 2] or [chance.choice(steps)]
        for _ in range(chance.choice([1, 2, 2, 3])):
            position, style = chance.randrange(len(steps)), chance.randrange(10)
            if style < 2 or (style < 4 and not shapes):
                shapes = self._shapes(chance)
            elif style < 4:
                shapes = [_redrawn(shapes[0], range(FIRST_CHOICE, FIRST_CHOICE + DRAWN_CHOICES), 2, chance)]
            elif style == 4 and len(steps) > 1:
                del steps[position]
            elif style == 5:
                steps.insert(position + chance.randrange(2), chance.randbytes(STEP_BYTES))
            elif style == 6:
                steps.insert(position, steps[position])
            else:
                count = chance.choice([2, 6, 16])
                steps[position] = _redrawn(steps[position], range(KIND_BYTES, _USUAL_CHOICES), count, chance)
        return shapes + steps[: self.max_steps]


def _redrawn(step: bytes, positions: range, count: int, chance: random.Random) -> bytes:
    changed = bytearray(step)
    for position in chance.sample(positions, count):
        changed[position] = chance.randrange(256)
    return bytes(changed)
