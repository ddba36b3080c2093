"""The `workbench` command. `main` runs a subcommand, and turns a mistake into a message and an exit status."""

import atexit
import gc
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from workbench.cli.arguments import parsers
from workbench.cli.commands import train, trial, tune
from workbench.cli.spelling import for_shell
from workbench.config.mistakes import SPELLING, respelt

GARBAGE_THRESHOLD = 200_000  # new objects between two runs of the garbage collector


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # run as a command. Collecting garbage among the many imported objects slows the start and exit
        gc.set_threshold(GARBAGE_THRESHOLD)
        atexit.register(gc.freeze)
    argv = list(sys.argv[1:] if argv is None else argv)
    parser, commands = parsers()
    # Flags may come between overrides, which only a subcommand's own parser allows.
    has_overrides = argv[:1] in (["train"], ["tune"])
    args, extra = (
        commands[argv[0]].parse_known_intermixed_args(argv[1:]) if has_overrides else parser.parse_known_args(argv)
    )
    if extra:
        is_column = argv[0] == "inspect" and not extra[0].startswith("-")
        hint = ". Separate several columns with commas, as in --actions left,right" if is_column else ""
        commands.get(argv[0], parser).error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    args.command = shlex.join(["workbench", *argv])
    sys.path.append(str(Path.cwd()))  # so that `module:name` finds the user's code, as under `python -m`
    spelling = SPELLING.set(partial(for_shell, argv[0]))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(respelt(f"Warning: {message}"), file=sys.stderr)
            return args.action(args)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or flushing at the exit would fail too
        return 1
    except (ValueError, OSError) as error:
        print(respelt(f"Error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        sentences = [
            "Interrupted.",
            str(stop),
            "The same command resumes it." if args.action in (train, tune, trial) else "",
        ]
        print(*filter(None, sentences), file=sys.stderr)
        return 130
    finally:
        SPELLING.reset(spelling)
