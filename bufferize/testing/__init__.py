"""Test a bufferizer, or a rule for this one: generate programs, run them, compare, and shrink what fails."""

from bufferize.testing.fuzzing import Coverage, Finding, Summary, fuzz
from bufferize.testing.generator import Program
from bufferize.testing.oracle import evaluate
from bufferize.testing.strategies import programs
from bufferize.testing.targets import Refused
from bufferize.testing.verification import Problem, Tolerance, Verdict, verify
from ir_bridge.execute import CannotRun

__all__ = [
    "CannotRun",
    "Coverage",
    "Finding",
    "Problem",
    "Program",
    "Refused",
    "Summary",
    "Tolerance",
    "Verdict",
    "evaluate",
    "fuzz",
    "programs",
    "verify",
]
