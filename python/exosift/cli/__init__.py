"""The `exosift` command: it parses arguments, calls the library and prints."""

import logging
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from exosift import InputError, __version__
from exosift.cli import batch, calibration, demo, eclipses, planets
from exosift.cli.startup import take_short_cuts

app = App(
    name="exosift",
    help="Pull faint exoplanet signals out of instrument systematics.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    result_action="return_int_as_exit_code_else_zero",
)
for group in (demo, planets, calibration, eclipses, batch):
    for command in group.COMMANDS:
        app.command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    if arguments is None:
        take_short_cuts()
    log, handler = logging.getLogger("exosift"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        status = app(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"exosift: {error}")
    except MemoryError as error:
        sys.exit(f"exosift: out of memory. {error}".strip())
    except KeyboardInterrupt:
        status = 130
    finally:
        log.removeHandler(handler)
    sys.exit(status)
