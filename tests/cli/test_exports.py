"""The library exports what the headers in include/ declare, and nothing else."""

import re
import subprocess

from command import BUILD, ROOT

HEADERS = re.sub(r"//.*", "", "".join(path.read_text() for path in (ROOT / "include/fulltilt").rglob("*.h")))
# Not those that are only declared ahead, which are private to the library.
DEFINED_TYPES = set(re.findall(r"\b(?:struct|class) (\w+)[^;{(]*\{", HEADERS))
CONSTANTS = set(re.findall(r"inline constexpr \w+ (\w+)", HEADERS))
FUNCTIONS = set(re.findall(r"(operator[^\w\s(]+|operator(?=\(\))|~?\w+)\(", HEADERS))


def exported():
    command = ["nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", BUILD / "lib/libfulltilt.so"]
    return re.sub(r"\[abi:\w+\]", "", subprocess.check_output(command, text=True)).splitlines()


def is_public(symbol):
    if of_type := re.fullmatch(r"(?:typeinfo|typeinfo name|vtable) for fulltilt::(.*)", symbol):
        return of_type[1] in DEFINED_TYPES
    name, _, parameters = symbol.removeprefix("fulltilt::").partition("(")
    *owners, function = name.split("::")
    if owners:
        return set(owners) <= DEFINED_TYPES and function in FUNCTIONS
    # An internal overload of a public function gives itself away by the types that it takes.
    has_public_types = all(re.search(rf"\b{kind}\b", HEADERS) for kind in re.findall(r"fulltilt::(\w+)", parameters))
    return function in FUNCTIONS | CONSTANTS and has_public_types


def test_no_internal_symbol_is_exported():
    assert [symbol for symbol in exported() if not is_public(symbol)] == []


def test_every_declared_function_and_each_exception_is_exported():
    declared = set(re.findall(r"^(?!inline|constexpr|using)\w[^(\n]* (\w+)\(", HEADERS, re.MULTILINE))
    symbols = exported()
    assert "train_on_files" in declared
    assert declared - {symbol.removeprefix("fulltilt::").partition("(")[0] for symbol in symbols} == set()
    assert {"typeinfo for fulltilt::Error", "typeinfo for fulltilt::InternalError"} <= set(symbols)
    friends = set(re.findall(r"friend \w+ (\w+\W*)\(const (\w+)&[^)]*\);", HEADERS))
    assert ("operator==", "Array") in friends
    for name, kind in friends:
        assert any(symbol.startswith(f"fulltilt::{name}(fulltilt::{kind} const&") for symbol in symbols)
