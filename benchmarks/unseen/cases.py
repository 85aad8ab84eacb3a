"""The names by which the scripts select programs."""

from unseen.architectures import ARCHITECTURES
from unseen.cliffs import CLIFFS
from unseen.generated import generated
from unseen.irregular import IRREGULAR, TWINS
from unseen.program import Program

SETS = {"cliffs": CLIFFS, "architectures": ARCHITECTURES, "irregular": IRREGULAR, "twins": TWINS}
NAMED = {name: program for named in SETS.values() for name, program in named.items()}


def program_named(name: str) -> Program:
    """The name is that of a program in one of the sets, or it is a seed."""
    return NAMED[name] if name in NAMED else generated(int(name))


def set_of(name: str) -> str:
    return next((title for title, named in SETS.items() if name in named), "generated programs")


def names_of(cases: list[str]) -> list[str]:
    names = []
    for case in cases:
        first, colon, end = case.partition(":")
        if colon and first.isdecimal() and end.isdecimal():
            names += map(str, range(int(first), int(end)))
        elif case in SETS:
            names += SETS[case]
        elif case in NAMED or case.isdecimal():
            names.append(case)
        else:
            known = (f"The set {title} has {', '.join(named)}." for title, named in SETS.items())
            raise SystemExit(f"there is no case {case}. {' '.join(known)}")
    return list(dict.fromkeys(names))
