"""Choose the recipes to try: at random, or steered toward those on which some rules fire."""

import random
from collections.abc import Collection, Sequence

from bufferize.testing.generator import MAX_STEPS, STEP_BYTES
from bufferize.testing.generator.writer import KIND_BYTES, with_kind

Recipe = list[bytes]
_USUAL_CHOICES = 20  # Few steps read more of their bytes.


def random_recipe(seed: int, example: int, max_steps: int = MAX_STEPS) -> Recipe:
    chance = random.Random(f"{seed} {example}")
    return [chance.randbytes(STEP_BYTES) for _ in range(chance.randint(min(2, max_steps), max_steps))]


class Steering:
    """Varies the recipes on which a wanted rule was chosen or fired, and gives each such rule the same share.

    The other recipes search for a first match: a few kinds of step, repeated, line up ops that seldom meet otherwise.
    """

    def __init__(self, rules: Collection[str], table: Sequence[str], seed: int, max_steps: int) -> None:
        self.seed, self.max_steps = seed, max_steps
        self.kind_positions = [table.index(kind) for kind in dict.fromkeys(table)]
        self.fired: dict[str, list[Recipe]] = {rule: [] for rule in sorted(rules)}
        self.chosen: dict[str, list[Recipe]] = {rule: [] for rule in sorted(rules)}

    def learn(self, recipe: Recipe, fired: Collection[str], chosen: Collection[str]) -> None:
        for known, rules in ((self.fired, fired), (self.chosen, chosen)):
            for rule in known.keys() & rules:
                known[rule].append(recipe)

    def recipe(self, example: int) -> Recipe:
        recipe = random_recipe(self.seed, example, self.max_steps)
        if not self.fired:
            return recipe
        chance = random.Random(f"{self.seed} {example} steered")
        rule = chance.choice(list(self.fired))
        if self.fired[rule] and chance.random() < 2 / 3:
            parent = chance.choice(chance.choice([self.chosen[rule] or self.fired[rule], self.fired[rule]]))
            return _varied(parent, chance)[: self.max_steps]
        if chance.random() < 1 / 2:
            kinds = chance.choices(self.kind_positions, k=chance.randint(2, 4))
            return [with_kind(step, chance.choice(kinds)) for step in recipe]
        return recipe


def _varied(parent: Recipe, chance: random.Random) -> Recipe:
    """With a few steps dropped, added, or making other choices."""
    recipe = list(parent)
    for _ in range(chance.randint(2, 4)):
        position, style = chance.randrange(len(recipe)), chance.randrange(4)
        if style == 0 and len(recipe) > 1:
            del recipe[position]
        elif style == 1:
            recipe.insert(position + chance.randrange(2), chance.randbytes(STEP_BYTES))
        else:
            step = bytearray(recipe[position])
            for changed in chance.sample(range(KIND_BYTES, _USUAL_CHOICES), chance.choice([2, 6])):
                step[changed] = chance.randrange(256)
            recipe[position] = bytes(step)
    return recipe
