"""The `aiomr` command. A subcommand's module is imported only when it is used."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from aiomr.client.terminal import tell
from aiomr.protocol.errors import Error, JobFailed, UsageError

# Each is the attribute of that name in the module of that name.
COMMANDS = [
    "run",
    "streaming",
    "coordinator",
    "worker",
    "jobs",
    "status",
    "logs",
    "cancel",
    "replay",
    "workers",
    "token",
]
FAILED, WRONG_USE, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"aiomr.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        """Turn each way of ending into its exit status, before click makes them all 1."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except Error as error:
            tell(str(error))
            ctx.exit(WRONG_USE if _is_wrong_use(error) else FAILED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:  # the reader has all it wants; Python's last flush must not complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_wrong_use(error: Error) -> bool:
    from aiomr.client.base import NotFound

    if isinstance(error, JobFailed):
        return bool(error.job and error.job.view.error and error.job.view.error.usage)
    return isinstance(error, UsageError | NotFound)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="aiomr", prog_name="aiomr")
def main() -> None:
    """MapReduce for Python: on every core of this machine, or on a cluster.

    \b
      aiomr run wordcount.py books/                 print the result
      aiomr run wordcount.py books/ -o counts.csv   write it

    AIOMR_URL and AIOMR_TOKEN point every command at a coordinator. Data goes to stdout, all else to stderr.

    Exit status: 0 done, 1 failed, 2 wrong use, 130 interrupted.
    """
