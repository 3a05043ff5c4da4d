"""The `tokenpulse` command. Each subcommand imports its machinery only when it runs, so that `--help` is quick."""

import importlib
import os
import sys

import click

from collector import __version__
from collector.base.errors import TokenpulseError
from collector.base.keylike import mask_stray_keys
from collector.base.redact import printable

# Each command is the function of its name in the module given here.
COMMANDS = {
    "demo": "demo",
    "run": "sidecar",
    "status": "status",
    "probe": "probe",
    "init": "init",
    "backtest": "backtest",
    "bench": "bench",
    "trace": "trace",
    "report": "report",
    "compare": "compare",
    "simulate": "simulate",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="tokenpulse")
def cli() -> None:
    """Tokens are slow: is it the model, the queue, or the path to it?

    Start with `tokenpulse demo`, or `tokenpulse probe URL` against a server of your own.

    \b
    For shell completion, put this in ~/.bashrc, or with zsh_source in ~/.zshrc:
      eval "$(_TOKENPULSE_COMPLETE=bash_source tokenpulse)"
    """


def _fail(message: str, code: int) -> int:
    click.echo(f"tokenpulse: {printable(message)}", err=True)
    return code


def _run() -> int:
    try:
        code = cli.main(prog_name="tokenpulse", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "tokenpulse"
        return _fail(f"{mask_stray_keys(error.format_message())} See '{command} --help'.", 2)
    except click.Abort:
        return 130
    except TokenpulseError as error:
        return _fail(str(error), error.exit_code)
    except OSError as error:
        # Python flushes standard output again at exit, and would complain again if that is what failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1 if isinstance(error, BrokenPipeError) else _fail(str(error), 1)
    return code if isinstance(code, int) else 0


def main() -> None:
    sys.exit(_run())
