"""What the stages know of a function: sizes, places, each op's behaviour, and the plan."""
