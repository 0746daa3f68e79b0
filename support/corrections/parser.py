"""xDSL's parser, corrected. All use of xDSL's private names is in this file."""

# pyright: reportPrivateUsage=false

import bisect
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    BytesAttr,
    ComplexType,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    IndexType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError
from xdsl.utils.hints import isa
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from ..errors import TegulaError, suggestion
from ..ir.ir_types import has_named_sizes, reshaped_type, spec_of, tensor_type
from ..ir.labels import name_hint, read_labels
from ..maths.shapes import ceil_div
from .upstream import UNSUPPORTED

MAX_NESTING = 64  # Of ops, and of attributes. xDSL overflows Python's stack at about 150.
MAX_LITERAL_ELEMENTS = 1 << 22  # xDSL expands even a splat in memory.
MAX_SPLAT_ELEMENTS = 1 << 25  # Of all literals together, beyond what the text could spell out.
MAX_ALIASED = 1 << 16  # Uses of aliases within one alias, when all are written out.
_EXCERPT_WIDTH = 120
_T = TypeVar("_T")
_HEXADECIMAL = re.compile(r'<"0x([0-9A-Fa-f]*)">\s*:')
_RANGE_END = re.compile(r"to +\d*:\d+")
_PLAIN_TYPE = re.compile(r'(memref|tensor|vector)<[\w?]+(, "[^"\\]*")?>|(u?i|b?f)\d+(?![\w$.])')


class _Scopes(dict[str, tuple[SSAValue, ...]]):
    """xDSL copies the table of names for each region. Noting its length does as well."""

    def copy(self) -> Any:
        return len(self)


class _Lexer(MLIRLexer):
    # Possessive, since xDSL's own takes exponential time on a string that never ends.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """Printers escape all that is not ASCII, which xDSL would then read as bytes."""
        token = super()._lex_string_literal(start_pos)
        if token.kind == MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                StringLiteral.from_span(token.span).bytes_contents.decode()
                return MLIRToken(MLIRTokenKind.STRING_LIT, token.span)
        return token


class _Parser(Parser):
    """Records each op's position, suggests names, and reads hex floats and location aliases."""

    class _TensorLiteralElement(AttrParser._TensorLiteralElement):
        def to_type(
            self, parser: AttrParser, type: AnyFloat | IntegerType | IndexType | ComplexType
        ):
            if isinstance(type, AnyFloat) and self.span.text[:2].lower() == "0x":
                bits = int(self.span.text, 16).to_bytes(type.compile_time_size, "little")
                return next(type.iter_unpack(bits))
            return super().to_type(parser, type)

    def __init__(self, context: Context, text: str, name: str, line_starts: list[int]) -> None:
        self._scopes = _Scopes()
        super().__init__(context, text, name)
        self._parser_state.lexer = _Lexer(self.lexer.input)
        self._resume_from(0)
        aliases = re.finditer(r"(?m)^[ \t]*(#[\w$.-]+)\s*=\s*loc\(", text)
        self._aliases: dict[str, int | LocationAttr] = {alias[1]: alias.end() for alias in aliases}
        self._file = StringAttr(name)
        self._line_starts = line_starts
        self._depth = self._attribute_depth = 0
        self._spare_elements = MAX_SPLAT_ELEMENTS + len(text)
        self._alias_sizes: dict[str, int] = {}
        self._op_start = 0
        self._types: dict[str, Any] = {}

    @property
    def ssa_values(self) -> _Scopes:
        return self._scopes

    @ssa_values.setter
    def ssa_values(self, length: Any) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        while isinstance(length, int) and len(self._scopes) > length:
            self._scopes.popitem()

    def _parse_location(self) -> LocationAttr:
        """`mlir-opt` defines most aliases after their uses, so look ahead for them."""
        name = self._current_token.text
        if name not in self._aliases:
            location = super()._parse_location()
            if end := _RANGE_END.match(self.lexer.input.content, self.pos):  # It is dropped.
                self._resume_from(end.end())
            return location
        self._consume_token()
        if isinstance(location := self._aliases.pop(name), int):  # Popped, so a cycle ends.
            back = self.pos
            self._resume_from(location)
            location = self._parse_location()
            self._resume_from(back)
        self._aliases[name] = location
        return location

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        """`mlir-opt` prints a location after the index of an `affine.for`. It is dropped."""
        argument = super().parse_optional_argument(expect_type)
        if argument is not None and not expect_type:
            self.parse_optional_location()
        return argument

    def _parse_dense_literal_type(self) -> Any:
        type = super()._parse_dense_literal_type()
        if (count := math.prod(type.get_shape())) > MAX_LITERAL_ELEMENTS:
            limit = f"a literal may have {MAX_LITERAL_ELEMENTS} elements, but this has {count}"
            raise TegulaError(f"{limit}; broadcast a scalar, or use a weight")
        self._spare_elements -= count
        if self._spare_elements < 0:
            limit = f"the splats of one text may have {MAX_SPLAT_ELEMENTS} elements together"
            raise TegulaError(f"{limit}; broadcast scalars instead")
        return type

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """Elements in hexadecimal may be any number, since the text is longer than they are.

        MLIR writes those of i1 as a bit each, or true as 1, where xDSL expects a byte of ones.
        """
        start = self.pos
        if type is None and (digits := _HEXADECIMAL.match(self.lexer.input.content, start)):
            self._resume_from(digits.end())
            shaped: Any = super()._parse_dense_literal_type()
            data, count = bytes.fromhex(digits[1]), math.prod(shaped.get_shape())
            if shaped.element_type == i1 and len(data) in (count, ceil_div(count, 8)):
                flags = np.frombuffer(data, np.uint8)
                if len(data) < count:
                    flags = np.unpackbits(flags, count=count, bitorder="little")
                data = (flags.astype(bool) * np.uint8(0xFF)).tobytes()
            if len(data) == count * shaped.element_type.compile_time_size:
                return DenseIntOrFPElementsAttr(shaped, BytesAttr(data))
            self._resume_from(start)
        return super().parse_dense_int_or_fp_elements_attr(type)

    def _parse_external_resources(self) -> None:
        """Such as a reproducer's pipeline. They are no part of the IR, so they are skipped."""

        def entry() -> None:
            self.parse_identifier_or_str_literal()
            self.parse_punctuation(":")
            if self.parse_optional_comma_separated_list(self.Delimiter.BRACES, entry) is None:
                self._consume_token()

        self.parse_comma_separated_list(self.Delimiter.BRACES, entry)

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], _T], context_msg: str = ""
    ) -> list[_T]:
        """One type after an arrow needs no parentheses, also in `scf.for` and `scf.if`."""
        is_bare = delimiter is self.Delimiter.PAREN and self._current_token.text != "("
        if is_bare and self.lexer.input.content.endswith(("->", "-> "), 0, self.pos):
            return [parse()]
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def _parse_optional_builtin_type(self) -> Any:
        """Much of a text is the same few types, so each is parsed once."""
        if not (plain := _PLAIN_TYPE.match(self.lexer.input.content, self.pos)):
            return super()._parse_optional_builtin_type()
        if (type := self._types.get(plain[0])) is not None:
            self._resume_from(plain.end())
            return type
        type = self._types[plain[0]] = super()._parse_optional_builtin_type()
        return type

    def _parse_optional_builtin_parametrized_type(self) -> Any:
        """Types are compared by their text, so `"n+1"` must become `"n + 1"`."""
        type = super()._parse_optional_builtin_parametrized_type()
        return reshaped_type(type, spec_of(type).shape) if type and has_named_sizes(type) else type

    def parse_optional_attribute(self) -> Attribute | None:
        self._attribute_depth += 1
        try:
            if self._attribute_depth > MAX_NESTING:
                self.raise_error(f"attributes are nested more than {MAX_NESTING} deep")
            return super().parse_optional_attribute()
        finally:
            self._attribute_depth -= 1

    def _parse_alias_def(self) -> None:
        """Aliases of aliases can stand for exponentially much."""
        name, start = self._current_token.text, self.pos
        super()._parse_alias_def()
        used = re.findall(r"[#!][\w$.-]+", self.lexer.input.content[start : self.pos])
        size = self._alias_sizes[name] = 1 + sum(self._alias_sizes.get(each, 0) for each in used)
        if size > MAX_ALIASED:
            self.raise_error(f"{name} stands for {size} aliases, of at most {MAX_ALIASED}", start)

    def parse_operation(self) -> Operation:
        start = self._op_start = self.pos
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.raise_error(f"ops are nested more than {MAX_NESTING} deep")
        op = super().parse_operation()
        self._depth -= 1
        read_labels(op)
        if op.attributes and isinstance(op, IRDLOperation):
            _adopt_properties(op)
        mask = op.properties.get("mask") if op.name == "vector.shuffle" else None
        if isa(mask, ArrayAttr[IntegerAttr]):  # As MLIR 19 has it.
            op.properties["mask"] = DenseArrayBase.from_list(i64, [x.value.data for x in mask])
        if isinstance(op.location, UnknownLoc):
            line, column = _line_and_column(self._line_starts, start)
            op.location = FileLineColLoc(self._file, IntAttr(line), IntAttr(column))
        return op

    def _parse_file(self) -> ModuleOp:
        """In place of `parse_module`, whose errors say neither what is wrong nor where."""
        ops = list[Operation]()
        while (kind := self._current_token.kind) != MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind == MLIRTokenKind.FILE_METADATA_BEGIN:
                self._parse_file_metadata_dictionary()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        if not ops:
            self.raise_error("expected an operation")
        if self.forward_ssa_references:
            self._refuse_undefined_value()
        return ops[0] if len(ops) == 1 and isinstance(ops[0], ModuleOp) else ModuleOp(ops)

    def parse_whole(self) -> ModuleOp:
        if self._current_token.kind == MLIRTokenKind.EOF:
            return ModuleOp([])
        try:
            return self._parse_file()
        except ParseError:
            raise
        except TegulaError as error:
            self.raise_error(error.message, self._op_start)
        except RecursionError:
            self.raise_error("this is nested too deeply", self._op_start)
        except MemoryError:
            self.raise_error("there is not enough memory to read this", self._op_start)
        except Exception as error:
            if isinstance(error, NotImplementedError) and "semi-affine" in str(error):
                self.raise_error("an affine expression may multiply and divide only by constants")
            # Constructors of attributes and ops refuse bad text with exceptions of every kind.
            self.raise_error(str(error) or "this operation is malformed", self._op_start)

    def _refuse_undefined_value(self) -> None:
        name = next(iter(self.forward_ssa_references))
        code = re.sub(r"//.*", lambda comment: " " * len(comment[0]), self.lexer.input.content)
        use = re.search(rf"%{re.escape(name)}(?![\w$.-])", code)
        self.raise_error(f"%{name} is used but never defined", use.start() if use else 0)

    def _get_op_by_name(self, name: str) -> type[Operation]:
        op = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if op is None:
            position = max(self.lexer.input.content.find(name, self._op_start), self._op_start)
            if advice := UNSUPPORTED.get(name):
                self.raise_error(f"'{name}' is not supported; {advice}", position)
            hint = suggestion(name, (known.name for known in self.ctx.loaded_ops))
            dialect, is_qualified, _ = name.partition(".")
            if is_qualified and not self.ctx.get_optional_dialect(dialect):
                hint += (
                    f"{' If' if hint else '; if'} '{dialect}' is a dialect of yours, load its file"
                )
            self.raise_error(f"unknown operation '{name}'{hint}", position)
        return op

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        super()._register_ssa_definition(name, values, span)
        for value in values:
            value.name_hint = name_hint(name)


def _adopt_properties(op: IRDLOperation) -> None:
    """MLIR takes a property that the op's own syntax left out from the dictionary of attributes."""
    for name in op.attributes.keys() & op.get_irdl_definition().properties.keys():
        if name not in op.properties:
            op.properties[name] = op.attributes.pop(name)


def _line_and_column(line_starts: list[int], position: int) -> tuple[int, int]:
    line = bisect.bisect_right(line_starts, position)
    return line, position - line_starts[line - 1] + 1


def parse(context: Context, text: str, name: str) -> ModuleOp:
    """Parse `text`, the content of the file `name`, without verifying it."""
    line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
    try:
        return _Parser(context, text, name, line_starts).parse_whole()
    except ParseError as error:
        line, column = _line_and_column(line_starts, error.span.start)
        skipped = max(0, column - _EXCERPT_WIDTH * 3 // 4)
        start = line_starts[line - 1] + skipped
        excerpt = text[start : start + _EXCERPT_WIDTH].partition("\n")[0].replace("\t", " ")
        excerpt = "".join(character if character.isprintable() else "?" for character in excerpt)
        notes = [excerpt, " " * (column - 1 - skipped) + "^"]
        raise TegulaError(error.msg, f"{name}:{line}:{column}", notes) from None


def parse_attribute(context: Context, text: str) -> Attribute:
    return _Parser(context, text, "", [0]).parse_attribute()


def skip_statement(parser: Parser) -> str:
    """The text up to the end of the line, or of the braces that open on it."""
    text, depth = parser.lexer.input.content, 0
    start = end = parser.pos
    while (token := parser._current_token).kind != MLIRTokenKind.EOF:
        if depth == 0 and (token.text == "}" or "\n" in text[end : token.span.start]):
            break
        depth += {"{": 1, "}": -1}.get(token.text, 0)
        end = parser._consume_token().span.end
    return text[start:end]


def parse_defined_operand(parser: Parser) -> SSAValue | None:
    """One whose type is not written, and which must therefore be defined already."""
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined yet", operand.span)
    return values[operand.index]


def parse_verbatim(parser: AttrParser) -> str:
    """The text between a pair of angle brackets."""
    if parser._current_token.kind != MLIRTokenKind.LESS:
        parser.raise_error("expected '<'")
    return parser._parse_dialect_symbol_body()


def share_names(printer: Printer, named: Sequence[SSAValue], others: Sequence[SSAValue]) -> None:
    """For a syntax in which one list of names stands for the arguments of two regions."""
    printer._ssa_values.update(
        zip(others, map(printer._ssa_values.__getitem__, named), strict=True)
    )


def parse_dense_literal(parser: Parser, type: Attribute) -> Attribute:
    """`dense<...>` for a buffer of a type that is known already."""
    parser.parse_keyword("dense")
    return parser.parse_dense_int_or_fp_elements_attr(cast(Any, tensor_type(spec_of(type))))
