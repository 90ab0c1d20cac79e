"""Hands over to the fulltilt command. It runs within this process if it needs JAX's devices, pyarrow or PyTorch."""

import argparse
import os
import re
import signal
import sys
from typing import NoReturn

from fulltilt import _native
from fulltilt._command import PROGRAM, program_environment


def _join_hosts(parser: argparse.ArgumentParser, hosts: str) -> None:
    given = re.fullmatch(r"(\d+)/(\d+)@(.+:\d+)", hosts)
    if hosts != "auto" and not (given and int(given[1]) < int(given[2])):
        parser.error(f"--hosts must be auto, or such as 0/4@first-host:7700 on the first of four hosts, not '{hosts}'")
    try:
        import jax

        from fulltilt._jax.hosts import join

        if given:
            index, count, address = int(given[1]), int(given[2]), given[3]
            jax.distributed.initialize(
                address, count, index, cluster_detection_method="deactivate", coordinator_bind_address=address
            )
        else:
            jax.distributed.initialize()
    except (ImportError, RuntimeError, ValueError) as error:
        sys.exit(f"error: JAX cannot join the hosts of --hosts {hosts}: {error}")
    join()


def main() -> NoReturn:
    # Python ignores these signals, and the program would go on ignoring them.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    parser = argparse.ArgumentParser("fulltilt", add_help=False, allow_abbrev=False)
    parser.add_argument("--hosts")
    own, words = parser.parse_known_args()
    parser.add_argument("--device")
    device = parser.parse_known_args(words)[0].device
    arguments = [os.fsencode(word) for word in words]
    if own.hosts is None and device != "jax" and not _native.command_needs_python(arguments):
        os.execve(PROGRAM, [str(PROGRAM), *sys.argv[1:]], program_environment())
    # Nothing else here needs the GPU, so JAX or a plugin may reserve its memory after all.
    environment = program_environment()
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    # Python's handler would hold back Ctrl-C until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if own.hosts is not None:
        if device not in (None, "auto", "jax", "gpu", "tpu"):
            parser.error(f"--hosts runs on JAX's devices, and not on '{device}'")
        _join_hosts(parser, own.hosts)
    sys.exit(_native.run_command_line(arguments))


if __name__ == "__main__":
    main()
