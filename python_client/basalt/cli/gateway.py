"""gateway: its options, and its life from start to SIGTERM."""

import argparse
import ipaddress
import os
import re
import signal
import ssl
import stat
from typing import NoReturn

from .. import credentials, sockets, urls
from ..errors import BasaltError
from ..gateway.app import Application
from ..gateway.log import LimitedLog
from ..gateway.peers import Peers
from ..gateway.relay import Relay
from ..gateway.server import Server
from ..wording import host_and_port
from . import values
from .options import HOST_COMMANDS
from .output import warn
from .session import Session
from .usage import subcommand_parser

LOOPBACK, PORT = "127.0.0.1", 9009
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def run(session: Session, words: list[str]) -> None:
    options = _parse(session, words)
    tls = _tls(options.tls_cert, options.tls_key) if options.tls_cert else None
    relay = Relay(session.options.socket, options.timeout)
    peers, log = Peers(), LimitedLog(warn)
    app = Application(credentials.read(options.credentials), relay, peers, log)
    server = Server(options.listen, app, peers, tls, log)
    # Threads inherit the mask, so the signals are left for this one to collect.
    former_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        _listen(server)
        _warn_of_exposure(server, options.credentials)
        warn(f"listening on {_url(server)}")
        server.serve_until(lambda: signal.sigtimedwait(STOP_SIGNALS, 1) is not None)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, former_mask)


def _parse(session: Session, words: list[str]) -> argparse.Namespace:
    example = "gateway --credentials /etc/basalt/gateway/credentials"
    parser = subcommand_parser("gateway", HOST_COMMANDS["gateway"], example)
    add = parser.add_argument
    add(
        "--listen",
        metavar="ADDRESS:PORT",
        type=_address,
        default=(LOOPBACK, PORT),
        help=f"0.0.0.0:PORT or [::]:PORT is every interface. Default: {LOOPBACK}:{PORT}.",
    )
    add(
        "--credentials",
        metavar="FILE",
        default=session.options.credentials_file,
        required=not session.options.credentials_file,
        help="Lines of user:password.",
    )
    add("--tls-cert", metavar="FILE", help="Serve HTTPS, with this chain of PEM certificates.")
    add("--tls-key", metavar="FILE", help="Its private key, unless that is in the same file.")
    add(
        "--timeout",
        metavar="SECONDS",
        type=values.seconds,
        default=session.options.timeout,
        help="How long to wait for each of the daemon's replies. Default: %(default)g.",
    )
    options = parser.parse(words)
    # An empty name, as from a variable that is not set, must not turn TLS off.
    if not options.tls_cert and (options.tls_cert, options.tls_key) != (None, None):
        parser.error("TLS needs a certificate's file; name it with --tls-cert")
    if urls.is_url(sockets.candidates(session.options.socket)[0]):
        parser.error("the gateway needs the daemon's socket, not a URL; name it with -s")
    return options


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:]*)):)?([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise argparse.ArgumentTypeError(
            f'"{text}" is not an address and port, such as {LOOPBACK}:{PORT} or [::1]:{PORT}'
        )
    return match[1] or match[2] or LOOPBACK, int(match[3])


def _tls(certificate: str, key: str | None) -> ssl.SSLContext:
    def refuse_to_prompt() -> NoReturn:
        raise BasaltError(f"{key or certificate} has a passphrase; remove it with openssl pkey")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, refuse_to_prompt)
    except OSError as error:
        files = f"{certificate} and {key}" if key else certificate
        reason = error.strerror
        if isinstance(error, ssl.SSLError):
            reason = "--tls-cert must be a PEM certificate, and --tls-key the key that matches it"
        raise BasaltError(f"cannot use {files} for TLS: {reason}") from None
    return context


def _listen(server: Server) -> None:
    try:
        server.prepare()
    except (OSError, UnicodeError) as error:
        # Cheroot wraps the system's reason in its own words.
        reason = re.sub(r".*\[Errno -?\d+\] (.*)\)", r"\1", str(error))
        raise BasaltError(
            f"cannot listen on {_url(server)}: {reason}; choose another address with --listen"
        ) from None


def _warn_of_exposure(server: Server, credentials_file: str) -> None:
    if os.stat(credentials_file).st_mode & stat.S_IROTH:
        warn(f"warning: every user may read {credentials_file}; run chmod o-r on it")
    if not server.tls and not ipaddress.ip_address(server.bind_addr[0]).is_loopback:
        warn("warning: passwords will cross the network unencrypted; give --tls-cert and --tls-key")


def _url(server: Server) -> str:
    host, port = server.bind_addr
    return f"{'https' if server.tls else 'http'}://{host_and_port(host, port)}"
