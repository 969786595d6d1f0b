"""Turns tree-sitter's tree into ours, and refuses wherever bash might read the text otherwise.

Every byte must be accounted for: a word is read again by `Lexer`, and only blanks may lie between
tokens. Operators and redirects are bound afresh, as tree-sitter hangs them in the wrong places.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from agentrepl.policy.shell.syntax import (
    MAX_WORDS,
    UNPARSED,
    Chain,
    CompoundCommand,
    Lexer,
    Pipeline,
    RawWord,
    Redirect,
    Script,
    SimpleCommand,
    TextPiece,
    Unproven,
    decoded,
)

if TYPE_CHECKING:
    from tree_sitter import Language, Node


_MAX_BYTES = 200_000
_MAX_OPERATORS = {b"<<": 2_000, b"|": 10_000}  # tree-sitter takes time by their square
_SEQUENCES = {"program", "list", "pipeline", "redirected_statement", "negated_command"}
_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignments"}
_CLAUSES = {"do_group", "elif_clause", "else_clause", "case_item"}
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac"}
_DIVIDERS = {*_KEYWORDS, "{", "}", "(", ")", ";;", ";&", ";;&"}
_OPERATORS = {"<", ">", ">>", ">|", "&>", "&>>", "<&", ">&", "<<<", ">&-", "<&-"}
_BLANK = re.compile(r"(?:[ \t\n]|\\\n)*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=", re.ASCII)
_DELIMITER = re.compile(r"""([\w.-]+)|\\([\w.-]+)|'([\w. -]+)'|"([\w. -]+)\"""", re.ASCII)
_LONE_DOLLAR = re.compile(rb"(?<![${])\$(?=[/.,:=%+^~;|&<>)\]])")
_ARITHMETIC_TESTS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_STATEMENT = re.compile(
    r"list|pipeline|subshell|(.*_)?command|.*_statement|file_redirect|variable_assignment"
)
# Sums and slices with no command in them, which stand for a word that is not known.
_COMPUTED = re.compile(r"\$\(\([\w\s$#+*/%<>=-]*\)\)|\$\{(!\w+|\w+[:\[@][\w\s$:\[\]@*+-]*)\}")


def parse(command: str) -> Script:
    """Parse a whole command. Raises `Unproven` unless bash is certain to read it the same way."""
    if re.search("[\0\ud800-\udfff]", command):
        raise Unproven(UNPARSED)
    if len(data := command.encode()) > _MAX_BYTES:
        raise Unproven("is too long to judge")
    root = _syntax_tree(data)
    if root.has_error:
        raise Unproven(UNPARSED)
    return _Reader(data.decode("latin-1"), root, 0).script(root.children, len(data))


def parsable_parts(command: str) -> Iterator[Script]:
    """Yield the largest parts of a command that can be parsed, in the order of the text."""
    data = _COMPUTED.sub("$_", command).encode(errors="replace")[:_MAX_BYTES]
    waiting, budget = [_syntax_tree(data)], _MAX_BYTES
    while waiting and budget > 0:
        node = waiting.pop()
        if _STATEMENT.fullmatch(node.type):
            budget -= node.end_byte - node.start_byte
            if script := _parsed(data[node.start_byte : node.end_byte]):
                yield script
                continue
        waiting += reversed(node.named_children)


def _syntax_tree(data: bytes) -> "Node":
    """Parse with tree-sitter. Raises `Unproven`.

    It fails on a `$` that starts nothing, as in `s/x$/y/`, so it is shown a `%` there.
    """
    from tree_sitter import Parser

    if any(data.count(operator) > most for operator, most in _MAX_OPERATORS.items()):
        raise Unproven("is too long to judge")
    return Parser(_language()).parse(_LONE_DOLLAR.sub(b"%", data)).root_node


@cache
def _language() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parsed(text: bytes) -> Script | None:
    try:
        return parse(text.decode(errors="replace"))
    except (Unproven, RecursionError):
        return None


class _Builder:
    """Takes stages and operators in the order of the text, and binds them as bash does."""

    def __init__(self) -> None:
        self.script: Script = []
        self.last: SimpleCommand | CompoundCommand | None = None  # None after an operator
        self._joint = ""
        self._is_negated = False

    def operator(self, text: str) -> None:
        if text == "!":
            self._is_negated = True
            return
        if text == "|&" and self.last:
            self.last.redirects.append(Redirect(text, ">&", (TextPiece("1", False),)))
        if text == "&":
            self.script[-1].is_background = True
        self.last, self._joint = None, "" if text in ";&" else text

    def stage(self, stage: SimpleCommand | CompoundCommand) -> None:
        if not self._joint:
            self.script.append(Chain([]))
        pipelines = self.script[-1].pipelines
        if self._joint not in ("|", "|&"):
            pipelines.append(Pipeline(self._joint, is_negated=self._is_negated))
        pipelines[-1].stages.append(stage)
        self.last, self._joint, self._is_negated = stage, "", False


class _Reader:
    """Converts tree-sitter's nodes, and checks that no byte of the source is passed over."""

    def __init__(self, source: str, root: "Node", at: int) -> None:
        self._source, self._root, self._at = source, root, at
        self._is_nested = at > 0
        self._lexer = Lexer(source, self._script_at)

    def script(self, nodes: "list[Node]", end: int) -> Script:
        builder = _Builder()
        for node in nodes:
            self._statement(node, builder)
        self._gap(end)
        return builder.script

    def _script_at(self, at: int) -> tuple[Script, int]:
        token = self._root.descendant_for_byte_range(at, at + 1)
        node = token.parent if token else None
        if not (token and node and node.type.endswith("_substitution")):
            raise Unproven(UNPARSED)
        opener, *inner, closer = node.children
        is_in_place = opener.end_byte == at + len(opener.type) and closer.type in ")`"
        if not is_in_place or any(child.type == "comment" for child in inner):
            raise Unproven(UNPARSED)
        reader = _Reader(self._source, self._root, opener.end_byte)
        return reader.script(inner, closer.end_byte - 1), closer.end_byte

    def _gap(self, end: int) -> str:
        """Return the blanks up to `end`, less line continuations."""
        if end < self._at or not _BLANK.fullmatch(self._source, self._at, end):
            raise Unproven(UNPARSED)
        written = self._source[self._at : end]
        gap = written.replace("\\\n", "")
        if written and not gap and self._source[self._at - 1] not in "|&;":  # it joins two tokens
            raise Unproven(UNPARSED)
        return gap

    def _take(self, node: "Node", *, on_this_line: bool = False) -> str:
        if "\n" in self._gap(node.start_byte) and on_this_line:
            raise Unproven(UNPARSED)
        self._at = node.end_byte
        return self._source[node.start_byte : node.end_byte]

    def _text(self, start: int) -> str:
        return decoded(self._source[start : self._at])

    def _statement(self, node: "Node", builder: _Builder) -> None:
        kind = node.type
        if kind in _SEQUENCES:
            for child in node.children:
                self._statement(child, builder)
        elif kind in ("&&", "||", "|", "|&", ";", "&", "!"):
            self._take(node, on_this_line=kind != "!")
            if kind == "!" and self._source[self._at] not in " \t":
                raise Unproven(UNPARSED)
            builder.operator(kind)
        elif kind == "comment":
            self._take(node)
            if self._source[: node.start_byte][-1:] not in " \t\n;":
                raise Unproven(UNPARSED)
        elif kind.endswith("_redirect"):
            if builder.last is None or "\n" in self._gap(node.start_byte):
                builder.stage(SimpleCommand())
                self._skip_to(node)
            self._redirect(node, builder)
        else:
            if builder.last is not None and "\n" not in self._gap(node.start_byte):
                raise Unproven(UNPARSED)
            self._skip_to(node)
            self._stage(node, builder)

    def _skip_to(self, node: "Node") -> None:
        self._gap(node.start_byte)
        self._at = node.start_byte

    def _stage(self, node: "Node", builder: _Builder) -> None:
        if node.type in (*_SIMPLE, "variable_assignment", "test_command"):
            builder.stage(simple := SimpleCommand())
            if node.type == "test_command":
                self._test(node, simple)
            else:
                self._parts(node.children if node.type in _SIMPLE else [node], builder)
        elif node.type == "function_definition":
            raise Unproven("defines a function")
        else:
            builder.stage(self._block(node))

    def _parts(self, nodes: "list[Node]", builder: _Builder) -> None:
        """Add words, assignments and redirects to the last command."""
        stage = builder.last
        for span in _spans(nodes):
            if span[0].type.endswith("_redirect"):
                self._redirect(span[0], builder)
                continue
            if not isinstance(stage, SimpleCommand):
                raise Unproven(UNPARSED)
            if len(stage.words) >= MAX_WORDS:
                raise Unproven("is too long to judge")
            start, end = span[0].start_byte, span[-1].end_byte
            word, written = self._word(span), self._source[start:end]
            if self._source.startswith(("<", ">"), end):  # it may be the redirect's number
                if written.isdigit():
                    continue
                if written.startswith("{"):
                    raise Unproven(UNPARSED)
            stage.text = f"{stage.text} {decoded(written)}".lstrip(" ")
            if not stage.words and (name := _ASSIGNMENT.match(written)):
                stage.assignments.append((name[1], self._lexer.word(start + name.end(), end)))
            elif not stage.words and re.match(r"\w+(\+=|\[)", written):
                raise Unproven("has an assignment that can run code")
            else:
                stage.words.append(word)

    def _word(self, span: "list[Node]") -> RawWord:
        for node in span:
            written = self._take(node, on_this_line=True)
            if node is span[0] and written.startswith("#"):
                raise Unproven(UNPARSED)
        if self._source[self._at : self._at + 1] not in " \t\n;&|<>)`\\":
            raise Unproven(UNPARSED)
        return self._lexer.word(span[0].start_byte, self._at)

    def _redirect(self, node: "Node", builder: _Builder) -> None:
        stage, children = builder.last, node.children
        if children[0].type == "file_descriptor":
            number = children.pop(0)
            if not self._take(number, on_this_line=True).isdigit():
                raise Unproven(UNPARSED)
        operator = self._take(children.pop(0), on_this_line=True)
        if stage and operator in ("<<", "<<-"):
            return self._document(operator, children, stage, builder)
        if not stage or operator not in _OPERATORS:
            raise Unproven(UNPARSED)
        if not operator.endswith("-"):
            span = next(_spans(children))
            target, children = self._word(span), children[len(span) :]
            stage.redirects.append(Redirect(self._text(node.start_byte), operator, target))
        return self._parts(children, builder)

    def _document(
        self,
        operator: str,
        nodes: "list[Node]",
        stage: SimpleCommand | CompoundCommand,
        builder: _Builder,
    ) -> None:
        opener, *rest = nodes
        source, written = self._source, self._take(opener, on_this_line=True)
        for node in rest:
            if node.type not in ("heredoc_body", "heredoc_end"):
                self._statement(node, builder)
        delimiter, start = _DELIMITER.fullmatch(written), source.find("\n", opener.end_byte) + 1
        if not delimiter or not self._gap(start).endswith("\n"):
            raise Unproven(UNPARSED)
        mark = ("\t*" if operator == "<<-" else "") + re.escape(written.strip("'\"\\"))
        last = re.compile(rf"^{mark}(.*\).*)?$", re.MULTILINE).search(source, start)
        if not last or last[1] or last.end() != rest[-1].end_byte:
            raise Unproven(UNPARSED)
        text, is_expanded = source[start : last.start()], bool(delimiter[1])
        if (is_expanded and "\\\n" in text) or (self._is_nested and _closes_early(text)):
            raise Unproven(UNPARSED)
        body: RawWord = (TextPiece(decoded(text), True),)
        if is_expanded:
            body = self._lexer.word(start, last.start(), is_document=True)
        stage.redirects.append(Redirect(operator + written, "<<", body))
        self._at = last.end()

    def _test(self, node: "Node", simple: SimpleCommand) -> None:
        is_double = node.children[0].type == "[["
        for leaf in _leaves(node):
            if is_double and leaf.type in ("&&", "||", "(", ")"):
                simple.words.append((TextPiece(self._take(leaf), True),))
                continue
            if leaf.start_byte == self._at and simple.words and not is_double:
                raise Unproven(UNPARSED)
            word = self._word([leaf])
            if is_double and self._text(leaf.start_byte) in _ARITHMETIC_TESTS:
                raise Unproven("has arithmetic, which can run code")
            simple.words.append(word)
        simple.text = self._text(node.start_byte)

    def _block(self, node: "Node") -> CompoundCommand:
        children = node.children
        heading = decoded(self._source[node.start_byte : node.end_byte]).partition("\n")[0]
        match children[0].type if children else "":
            case "{" | "(":
                block = CompoundCommand("group" if children[0].type == "{" else "subshell", heading)
            case "if" | "case":
                block = CompoundCommand("branch", heading)
            case "while" | "until":
                block = CompoundCommand("loop", heading)
            case "for" if node.type == "for_statement" and children[2].type == "in":
                block = CompoundCommand("loop", heading)
            case _:
                raise Unproven("has syntax that is not judged, such as arithmetic")
        if children[0].type in ("for", "case"):
            children = self._heading(children, block)
            block.text = self._text(node.start_byte)
        self._bodies(children, block)
        return block

    def _heading(self, nodes: "list[Node]", block: CompoundCommand) -> "list[Node]":
        """Read `for name in words` or `case word in`, and return what is left."""
        is_for = self._take(nodes[0]) == "for"
        if is_for:
            block.variable = self._take(nodes[1])
        else:
            block.words.append(self._word([nodes[1]]))
        if self._take(nodes[2]) != "in":
            raise Unproven(UNPARSED)
        if not is_for:
            return nodes[3:]
        values = [node for node in nodes[3:] if node.type not in (";", "do_group")]
        block.words += [self._word(span) for span in _spans(values)]
        return nodes[3 + len(values) :]

    def _bodies(self, nodes: "list[Node]", block: CompoundCommand) -> None:
        builder = _Builder()
        for node in self._opened(nodes, block):
            if node.type in _DIVIDERS:
                gap = self._gap(node.start_byte)
                is_word = node.type in (*_KEYWORDS, "}")
                if is_word and isinstance(builder.last, SimpleCommand) and "\n" not in gap:
                    raise Unproven(UNPARSED)
                self._take(node)
                if (is_word or node.type == "{") and (
                    self._source[self._at : self._at + 1] not in " \t\n;&|<>()`"
                ):
                    raise Unproven(UNPARSED)
                block.bodies += [builder.script] if builder.script else []
                builder = _Builder()
            else:
                self._statement(node, builder)

    def _opened(self, nodes: "list[Node]", block: CompoundCommand) -> "Iterator[Node]":
        for node in nodes:
            children = node.children if node.type in _CLAUSES else [node]
            if node.type == "case_item":
                close = [child.type for child in children].index(")")
                for child in children[:close]:
                    if child.is_named:
                        block.words.append(self._word([child]))
                    else:
                        self._take(child)
                children = children[close:]
            yield from children


def _spans(nodes: "list[Node]") -> "Iterator[list[Node]]":
    """Group the nodes that touch, which are one word."""
    span: list[Node] = []
    for node in nodes:
        is_apart = node.type.endswith("_redirect") or (span and span[-1].type.endswith("_redirect"))
        if span and (is_apart or span[-1].end_byte != node.start_byte):
            yield span
            span = []
        span.append(node)
    if span:
        yield span


def _leaves(node: "Node") -> "Iterator[Node]":
    for child in node.children:
        if child.type in ("unary_expression", "binary_expression", "parenthesized_expression"):
            yield from _leaves(child)
        else:
            yield child


def _closes_early(document: str) -> bool:
    """Tell whether a here-document has a stray bracket, at which macOS's bash ends `$(…)`."""
    depth = 0
    return any((depth := depth + (1 if b == "(" else -1)) < 0 for b in re.findall("[()]", document))
