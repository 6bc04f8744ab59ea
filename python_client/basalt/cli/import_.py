"""import, which converts another target's configuration."""

import os

from .. import importing
from ..importing import key_files
from ..wording import counted
from . import config_file
from .display import printable
from .options import DECLARING_COMMANDS
from .output import print_json, warn
from .session import Session
from .usage import subcommand_parser


def run(session: Session, words: list[str]) -> None:
    example = "import /etc/nvmet/config.json > basalt.json"
    parser = subcommand_parser("import", DECLARING_COMMANDS["import"], example)
    parser.add_argument(
        "file", help="What nvmetcli saves, or SPDK's JSON or INI file; - for standard input."
    )
    parser.add_argument(
        "--key-dir",
        metavar="FOLDER",
        help="Write keys and CHAP secrets to files there. "
        f"Without it none is written, and the result looks for them in {key_files.USUAL_FOLDER}.",
    )
    given = parser.parse(words)
    folder = os.path.abspath(given.key_dir or key_files.USUAL_FOLDER)
    draft = importing.convert(*config_file.named_file(session, parser, given.file), folder)
    if draft.secrets:
        files = counted(len(draft.secrets), "key file")
        if given.key_dir and not session.options.dry_run:
            key_files.write(folder, draft.secrets)
            access = "the daemon's user must own each, and be able to enter this folder"
            draft.note(folder, f"wrote {files}; {access}")
        else:
            draft.note(folder, f"apply needs {files} here; give --key-dir {folder} to write them")
    print_json(draft.document())
    for note in draft.notes:
        warn(f"note: {printable(note)}")
