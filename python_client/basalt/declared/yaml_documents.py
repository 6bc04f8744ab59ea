"""Reads YAML without guessing at types.

YAML 1.1 takes the serial number 0123 for 83, the PCI address 0000:00:10.0 for 10.0 and the name
"no" for false. Here every scalar stays the text that was typed, and its parameter's type decides.
"""

import yaml

from ..keys import CHAP_SECRETS
from .documents import NumberedDict
from .errors import ConfigError

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
NULLS = {"", "~", "null", "Null", "NULL"}
MERGE = "<<"
TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "bool", "null", "seq", "map")}
DEEPEST = 32
MOST_REPEATED = 1_000_000


def parse_yaml(name: str, text: str) -> object:
    try:
        _check_size(name, text)
        root = yaml.compose(text, LOADER)
        if root is None:
            raise ConfigError(f"{name} is empty")
        return _value(name, root)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain(name, text, error)) from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{name}: invalid YAML: {error.reason}; save it as plain text") from None
    except RecursionError:
        raise ConfigError(f"{name}: invalid YAML: nested too deeply") from None


def _check_size(name: str, text: str) -> None:
    """Before anything is built: libyaml's stack has no guard, and aliases can multiply."""
    sizes: dict[str | None, int] = {}  # by anchor
    unclosed: list[tuple[str | None, int]] = []  # the anchor, and the count before it
    count = repeated = 0
    follows_secret = False
    for event in yaml.parse(text, LOADER):
        problem = None
        if isinstance(event, yaml.ScalarEvent):
            count += 1
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            count += 1
            if len(unclosed) > DEEPEST:
                problem = f"this is nested more than {DEEPEST} deep"
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
            repeated += sizes.get(event.anchor, 0)
            if event.anchor not in sizes:
                problem = f"*{event.anchor} must come after the end of &{event.anchor}"
            elif repeated > MOST_REPEATED:
                problem = f"aliases repeat more than {MOST_REPEATED:,} values; use fewer"
        if follows_secret and (problem or getattr(event, "tag", None) not in (None, *TAGS)):
            problem = "YAML takes this secret for an alias or a tag; put it in quotes"
        follows_secret = getattr(event, "value", None) in CHAP_SECRETS
        if problem:
            assert event.start_mark
            raise ConfigError(f"{name}:{event.start_mark.line + 1}: {problem}")


def _explain(name: str, text: str, error: yaml.MarkedYAMLError) -> str:
    """Leaves out PyYAML's excerpt, which may hold a key."""
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if (mark := error.problem_mark) is None:
        return f"{name}: invalid YAML: {problem}"
    line = "".join(text.splitlines()[mark.line : mark.line + 1])
    if line.lstrip(" ").startswith("\t"):
        problem = "this line is indented with a tab; use spaces"
    elif line.startswith("```"):
        problem = "this line is Markdown's; remove it"
    elif "\N{NO-BREAK SPACE}" in text:
        problem += "; the file has no-break spaces, so try plain ones"
    elif line.rstrip().endswith("::"):
        problem += '; put an address that ends in a colon in quotes, as in "::"'
    return f"{name}:{mark.line + 1}:{mark.column + 1}: invalid YAML: {problem}"


def _place(name: str, node: yaml.Node) -> str:
    return f"{name}:{node.start_mark.line + 1}"


def _value(name: str, node: yaml.Node) -> object:
    if node.tag not in TAGS:
        raise ConfigError(f"{_place(name, node)}: the tag {node.tag} is unknown; give the value")
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value in NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value(name, item) for item in node.value]
    return _mapping(name, node)


def _mapping(name: str, node: yaml.Node) -> NumberedDict:
    members = NumberedDict()
    members.where = _place(name, node)
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"{_place(name, key)}: a key must be a word; is {{{{ }}}} left in?")
        if key.value in members:
            raise ConfigError(
                f'{_place(name, key)}: the key "{key.value}" comes twice; keep one, '
                'or start a new item with "- "'
            )
        members[key.value] = _value(name, value)
    merged = members.pop(MERGE, [])
    for source in merged if isinstance(merged, list) else [merged]:
        if not isinstance(source, dict):
            raise ConfigError(f"{members.where}: {MERGE} takes a mapping, or a list of them")
        members.update(source | members)
    return members
