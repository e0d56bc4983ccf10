"""Small changes to the library's source, each of one operator, number or statement."""

import ast
import re
from dataclasses import dataclass

_SWAPS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "+": "-", "-": "+", "*": "/", "/": "*"}
_SWAPS |= {"+=": "-=", "-=": "+=", "&&": "||", "||": "&&", "and": "or", "or": "and", "0": "1", "1": "2", "2": "3"}
_SWAPS |= {"true": "false", "false": "true", "True": "False", "False": "True"}
# The formatters put spaces around a binary operator, and around nothing else that is spelt like one.
_TOKEN = re.compile(r"(?<= )([<>=!+-]=|[<>+*/-]|&&|\|\||and|or)(?= )|(?<![\w.])([012]|[Tt]rue|[Ff]alse)(?![\w.])")
_NO_CODE = re.compile(r'"(\\.|[^"\\])*"|(^|\s\s)(//|#).*')


@dataclass(frozen=True)
class Mutant:
    path: str
    statement: int  # the line whose coverage stands for it
    line: int
    old: str
    new: str

    def applied(self, text):
        lines = text.split("\n")
        lines[self.line - 1] = self.new
        return "\n".join(lines)


def mutants_of(path, text, counted):
    """Every mutant of the counted lines. A header has none, since each would compile most of the library again."""
    lines = text.split("\n")
    statements = _statements(text) if path.endswith(".py") else {line: line for line in counted}
    for line, statement in sorted(statements.items()) if not path.endswith(".h") else ():
        if statement in counted:
            old = lines[line - 1]
            yield from (Mutant(path, statement, line, old, new) for new in _changes(old))


def _statements(text):
    """For each line of Python, the first line of the innermost statement that it is a part of."""
    found = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.stmt):
            is_text = isinstance(node, ast.Raise) or (isinstance(node, ast.Expr) and type(node.value) is ast.Constant)
            found |= dict.fromkeys(range(node.lineno, node.end_lineno + 1), 0 if is_text else node.lineno)
    return found


def _changes(line):
    code = _NO_CODE.sub(lambda match: "_" * len(match[0]), line)
    for token in _TOKEN.finditer(code):
        yield line[: token.start()] + _SWAPS[token[0]] + line[token.end() :]
    # A call that is a statement by itself is left out.
    if (call := re.fullmatch(r"( +)[\w.:>-]+\(.*\)(;?)", code)) and code.count("(") == code.count(")"):
        yield call[1] + ("{}" if call[2] else "pass")
