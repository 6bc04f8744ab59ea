"""Words for messages, which the command line, the planner and the importers share."""

from collections.abc import Iterable


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):
        if count < 1024 or unit == "EiB":
            break
        count /= 1024
    return f"{count:.1f}".removesuffix(".0") + f" {unit}"


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def host_and_port(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def hint(typed: str, candidates: Iterable[str]) -> str:
    import difflib  # only a mistake pays for it

    nearest = difflib.get_close_matches(typed, list(candidates), n=1)
    return f' (did you mean "{nearest[0]}"?)' if nearest else ""
