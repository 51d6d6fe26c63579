"""Runs a pickle's opcodes without doing what they ask.

A pickle is a program for a stack machine: "find this global, call it with these arguments, give the result
this state". Here a global is only a `Symbol`, and a call only a `Record` of what would have been called:

    GLOBAL 'os mkdir', 'x', TUPLE1, REDUCE    gives    Record(Symbol('os.mkdir'), ('x',))

Dicts and sets are records too, so nothing is hashed: a tuple that is nested or shared enough takes any time
to hash, or overflows the C stack. `pickletools` decodes the opcodes and their arguments.
"""

from __future__ import annotations

import pickletools
from typing import Any, NamedTuple

from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, parsing

DAMAGED = "truncated or damaged: its pickle is invalid"
DICT, SET = Symbol("builtins.dict"), Symbol("builtins.set")
# Picklers number their memo slots from 0 or 1, and take at least a byte for each.
_SPARE_SLOTS = 256
# No real name is as long. Without a limit, one long text in the memo could be copied into any number.
_LONGEST_NAME = 1000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_LENGTHS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_NAMING = {"GLOBAL", "PERSID", "EXT1", "EXT2", "EXT4", "GET", "BINGET", "LONG_BINGET"}
# The opcodes that push their own argument: numbers, text and bytes.
_LITERALS = {
    op.name for op in pickletools.opcodes if op.arg and op.stack_after and not op.stack_before
} - _NAMING
# What older versions, and Python 2 for protocols up to 2, call the same things.
_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg", "pathlib._local": "pathlib"}
_BUILTINS = {"long": "int", "unicode": "str", "xrange": "range"}


class Record:
    """An object that was never made: what would have made it, and all that it would have been given."""

    __slots__ = ("arguments", "items", "keys_and_values", "maker", "states")

    def __init__(self, maker: object, arguments: tuple[Any, ...] = ()) -> None:
        self.maker, self.arguments = maker, arguments
        self.states: list[Any] = []
        self.items: list[Any] = []
        # They alternate.
        self.keys_and_values: list[Any] = []


class Persistent:
    """Something that is stored outside the pickle, such as a tensor's storage."""

    __slots__ = ("id",)

    def __init__(self, id: Any) -> None:
        self.id = id


class Pickled(NamedTuple):
    # Lists, tuples, numbers, text, bytes, symbols, records and persistent ids. They may share and loop.
    content: Any
    persistent: list[Persistent]
    # Where it ends in its file.
    end: int


def unpickled(file: Any) -> Pickled:
    """The next pickle of a file in memory. One on disk would allocate whatever length an opcode claims."""
    machine = _Machine()
    with parsing(DAMAGED):
        for opcode, argument, position in pickletools.genops(file):
            machine.run(opcode.name, argument, position or 0)
        [content] = machine.stack
    return Pickled(content, machine.persistent, file.tell())


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.persistent: list[Persistent] = []
        # The stack below each mark.
        self._below: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def run(self, opcode: str, argument: Any, position: int) -> None:
        stack = self.stack
        if opcode in _LITERALS:
            stack.append(argument)
        elif opcode in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
            slot = len(self._memo) if opcode == "MEMOIZE" else argument
            if slot > position + _SPARE_SLOTS:
                raise Refusal(f"damaged: its pickle names memo slot {slot:,} after only {position:,} bytes")
            self._memo[slot] = stack[-1]
        elif opcode in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(self._memo[argument])
        elif opcode == "MARK":
            self._below.append(stack)
            self.stack = []
        elif opcode not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER") and not self._changes(opcode):
            made = self._made(opcode, argument)
            self.stack.append(made)

    def _changes(self, opcode: str) -> bool:
        """Run an opcode that changes an object or drops some, and return whether it was one."""
        match opcode:
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._popped(1) if opcode == "APPEND" else self._marked()
                target = self.stack[-1]
                (target if type(target) is list else target.items).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._popped(2) if opcode == "SETITEM" else self._marked()
                self.stack[-1].keys_and_values += items
            case "BUILD":
                state = self.stack.pop()
                self.stack[-1].states.append(state)
            case "POP" if self.stack:
                # `__reduce__` can set a state by `setter(target, state)`, whose result is dropped.
                match self.stack.pop():
                    case Record(arguments=(Record() as target, state)):
                        target.states.append(state)
            case "POP" | "POP_MARK":
                self._marked()
            case _:
                return False
        return True

    def _made(self, opcode: str, argument: Any) -> object:
        """What an opcode pushes."""
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _TUPLE_LENGTHS:
            return tuple(self._popped(_TUPLE_LENGTHS[opcode]))
        match opcode:
            case "TUPLE":
                return tuple(self._marked())
            case "REDUCE" | "NEWOBJ":
                maker, arguments = self._popped(2)
                if type(arguments) is not tuple:
                    raise Refusal(DAMAGED)
                return Record(maker, arguments)
            case "NEWOBJ_EX":
                # Not joined into one tuple, since any number of calls may share their arguments.
                maker, arguments, keywords = self._popped(3)
                return Record(maker, (arguments, keywords))
            case "EMPTY_LIST" | "LIST":
                return self._marked() if opcode == "LIST" else []
            case "EMPTY_DICT" | "DICT":
                record = Record(DICT)
                record.keys_and_values = self._marked() if opcode == "DICT" else []
                return record
            case "EMPTY_SET" | "FROZENSET":
                return Record(SET, (self._marked(),) if opcode == "FROZENSET" else ())
            case "GLOBAL" | "STACK_GLOBAL":
                return _symbol(*(argument.split(" ", 1) if opcode == "GLOBAL" else self._popped(2)))
            case "BINPERSID" | "PERSID":
                self.persistent.append(Persistent(argument if opcode == "PERSID" else self.stack.pop()))
                return self.persistent[-1]
            case "INST":
                return Record(_symbol(*argument.split(" ", 1)), tuple(self._marked()))
            case "OBJ":
                maker, *arguments = self._marked()
                return Record(maker, tuple(arguments))
            case "EXT1" | "EXT2" | "EXT4":
                return Symbol(f"copyreg extension {argument}")
            case "DUP":
                return self.stack[-1]
        raise Refusal("its pickle refers to a buffer that is not in the file")

    def _popped(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        """What was pushed since the last mark."""
        items, self.stack = self.stack, self._below.pop()
        return items


def _symbol(module: str, name: str) -> Symbol:
    if type(module) is not str or type(name) is not str:
        raise Refusal(DAMAGED)
    if len(module) + len(name) > _LONGEST_NAME:
        raise Refusal(f"a global in its pickle is longer than the limit of {_LONGEST_NAME:,} characters")
    name = _BUILTINS.get(name, name) if module == "__builtin__" else name
    module = _MODULES.get(module, module).replace("numpy.core.", "numpy._core.")
    return Symbol(f"{module}.{name}")
