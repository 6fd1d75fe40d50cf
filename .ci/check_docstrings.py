"""Run numpydoc's validation on all that the package exports, and on the objects that it returns."""

import inspect
import re
import sys
from collections.abc import Iterator
from types import ModuleType

from numpydoc.validate import validate

import sparseggm as sg

IGNORED = {
    "GL01",  # The summary stands beside the opening quotes, as in PEP 257.
    "ES01",  # An extended summary, and
    "SA01",  # a See Also section, are written only where they have something to say.
}
UNDOCUMENTED_PARAMETERS = "PR01"  # allowed for a result's constructor, which users never call
# The other methods of these classes serve the package itself.
ONLY = {"DaskBackend": [], "Labels": ["index"]}


def exports(module: ModuleType) -> Iterator[object]:
    for name in module.__all__:
        value = getattr(module, name)
        yield from exports(value) if inspect.ismodule(value) else [value]


def is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").startswith("sparseggm.")


def function_of(member: object) -> object:
    return inspect.unwrap(member.fget if isinstance(member, property) else member)


def inherits_docstring(member: object) -> bool:
    return member.__doc__ is None and inspect.getdoc(member) is not None


def leads_to(value: object) -> Iterator[object]:
    """Yield a class's public methods and properties, or the classes that a function returns."""
    if inspect.isclass(value):
        public = [name for name in dir(value) if re.fullmatch("[^_].*|__call__|__add__", name)]
        members = (getattr(value, name) for name in ONLY.get(value.__name__, public))
        yield from (
            member
            for member in members
            if is_ours(function_of(member)) and not inherits_docstring(member)
        )
    else:
        function = function_of(value)
        names = re.findall(r"\w+", str(function.__annotations__.get("return")))
        named = map(function.__globals__.get, names)
        yield from (kind for kind in named if inspect.isclass(kind) and is_ours(kind))


def main() -> int:
    exported = list(exports(sg))
    waiting, seen, faults = exported.copy(), set(), 0
    while waiting:
        target = function_of(value := waiting.pop())
        if (name := f"{target.__module__}.{target.__qualname__}") in seen:
            continue
        seen.add(name)
        waiting += leads_to(value)
        is_result = inspect.isclass(value) and value not in exported
        for code, message in validate(name)["errors"]:
            if code not in IGNORED and not (is_result and code == UNDOCUMENTED_PARAMETERS):
                print(f"{name}: {code} {message}")
                faults += 1
    print(f"{faults} faults in {len(seen)} public docstrings")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
