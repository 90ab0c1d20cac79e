"""Timed processes that get ready at the same time, and are then timed one at a time.

With --by-turns, a process prints WAITING before each timed stretch, and goes on when it reads a line.
"""

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

WAITING = "waiting for a turn"


def add_turn_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by-turns", action="store_true", help="before each repeat, wait for a line of input")


def wait_for_turn(args: argparse.Namespace) -> None:
    if args.by_turns:
        print(WAITING, flush=True)
        sys.stdin.readline()


def report(measurements: Mapping[str, Any], args: argparse.Namespace) -> None:
    """By turns, the process then waits for its input to end, as releasing a device would disturb the others."""
    print(json.dumps(measurements), flush=True)
    if args.by_turns:
        sys.stdin.read()
