"""`cluster-portal serve`, up to the point where Django can load."""

import os
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack

from . import address, folder
from .errors import ServeError
from .supervisor import STOP_SIGNALS

HELP = "Migrates, then runs the web server, the workers, beat and this machine's node worker."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--demo", action="store_true", help="a simulated cluster, in a data folder of its own")
    add("--port", type=port, default=8000, metavar="N", help="default: 8000; 0 takes a free one")
    add("--host", default=address.LOOPBACK, help="the address to listen on (default: loopback)")
    add("--open", action="store_true", help="open the portal in a browser, if there is a screen")


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text} is not a number from 0 to 65535")
    return int(text)


def main(argv: list[str]) -> int:
    parser = ArgumentParser(prog="cluster-portal serve", description=HELP)
    add_arguments(parser)
    options = parser.parse_args(argv)
    if options.demo and not address.is_loopback(options.host):
        parser.exit(2, "The demo's passwords are public, so it listens on loopback only.\n")
    for number in STOP_SIGNALS:  # until there are children to stop
        signal.signal(number, signal.default_int_handler)
    try:
        _serve(options)
    except KeyboardInterrupt:
        pass
    except ServeError as error:
        print(error, file=sys.stderr)  # noqa: T201
        return 1
    return 0


def _serve(options: Namespace) -> None:
    data_dir = folder.locate(options.demo)
    with ExitStack() as stack:
        stack.enter_context(folder.claim(data_dir, options.demo))
        listeners = [stack.enter_context(address.bind(options.host, options.port))]
        if options.host != address.LOOPBACK:  # the built-in node worker's way in
            listeners.append(stack.enter_context(address.bind(address.LOOPBACK, 0)))
        folder.write(data_dir / folder.ADDRESS, address.url_of(options.host, listeners[0]))
        os.environ["PORTAL_DATA_DIR"] = str(data_dir)
        os.environ["DJANGO_SETTINGS_MODULE"] = "cluster_portal.settings"

        import django

        django.setup()
        from .portal import run

        run(listeners, options.open)
