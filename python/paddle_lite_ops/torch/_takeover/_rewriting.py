"""A copy of a function whose calls go through a Router.

The copy runs the same statements in the same order, with the same globals, cells and line numbers.
A routed call may give a pending value, which stands for a tensor that is not computed yet. It is
handed on only to a routed call or an addition that comes next and is its last use, which may be the
first statement of another such copy. Everywhere else it is settled first, so no other code sees
one. None runs while there is one either, but for the later pieces of a concatenation, before which
it is held.
"""

import ast
import builtins
import inspect
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

ROUTER = "_paddle_lite_ops_router"
_COUNT = "num_batches_tracked"
# Attributes that may tell whether a pending norm has run: its count, and the models' properties.
COMPUTED = {_COUNT}
# The methods of classes that look their attributes up by code of their own.
INDIRECT: set[CodeType] = set()
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_INTROSPECTION = {"locals", "vars", "eval", "exec", "_getframe", "currentframe", "breakpoint"}
_SCOPES = ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.GeneratorExp


class Unsuitable(Exception):
    """A function that stays as it is. The text says why."""


class Rewritten(NamedTuple):
    code: CodeType  # It has one more parameter, the keyword ROUTER. Its result may be pending.
    takes_pending: bool  # As its argument after `self`.


def _mark_computed(function: ast.FunctionDef, code: CodeType) -> None:
    """Reading an attribute may run any code, unless it is a callee or one that the module holds."""
    module = None if code in INDIRECT else code.co_varnames[:1]
    callees = {
        part
        for call in ast.walk(function)
        if isinstance(call, ast.Call)
        for part in ast.walk(call.func)
    }
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute):
            is_held = (getattr(node.value, "id", None),) == module
            is_usual = is_held or (node in callees and module is not None)
            vars(node)["is_computed"] = node.attr in COMPUTED or not is_usual


def _is_simple(node: ast.AST, is_test: bool = False) -> bool:
    """Whether evaluating it only looks things up. A test on a channel's statistics would raise."""
    match node:
        case ast.Name() | ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return True
        case ast.Attribute(owner):
            return not vars(node).get("is_computed") and _is_simple(owner)
        case ast.Tuple(parts) | ast.BoolOp(values=parts):
            return all(_is_simple(part, is_test) for part in parts)
        case ast.UnaryOp(ast.Not(), operand):
            return _is_simple(operand, True)
        case ast.Compare(left, _, others):
            return is_test and all(map(_is_simple, (left, *others)))
    return False


def _mentions(node: ast.AST, name: str | None) -> int:
    return sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))


def _ask(method: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    router = ast.Attribute(ast.Name(ROUTER, ast.Load()), method, ast.Load())
    call = ast.Call(router, list(args), [])
    for node in (call, router, router.value):
        ast.copy_location(node, at)
    return call


def _assign(name: str, value: ast.expr) -> ast.stmt:
    target = ast.copy_location(ast.Name(name, ast.Store()), value)
    return ast.copy_location(ast.Assign([target], value), value)


def _is_routed(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return not (isinstance(node.func, ast.Name) and hasattr(builtins, node.func.id))


def _follows(node: ast.expr) -> ast.expr | None:
    """The operand that may be pending, as nothing runs between its value and the node's own work."""
    if isinstance(node, ast.Call) and _is_routed(node) and node.args:
        rest = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        return node.args[0] if all(map(_is_simple, rest)) else None
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return node.left if _is_simple(node.right) and not _is_simple(node.left) else node.right
    return None


def _pieces(node: ast.expr) -> list[ast.expr]:
    """Those of what looks like a concatenation, if they are written out."""
    if not isinstance(node, ast.Call) or not isinstance(
        listed := _follows(node), ast.List | ast.Tuple
    ):
        return []
    name = getattr(node.func, "attr", getattr(node.func, "id", None))
    is_plain = not any(isinstance(each, ast.Starred) for each in listed.elts)
    return listed.elts if name in ("cat", "concat") and is_plain else []


def _starts_with(node: ast.expr, name: str) -> bool:
    """Whether the variable is the first thing that is worked on, and is not read again."""
    if _mentions(node, name) != 1:
        return False
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            sides = node.left, node.right
            if not _is_simple(sides[_mentions(node.left, name)]):
                return False
            node = sides[_mentions(node.right, name)]
        elif isinstance(node, ast.Call) and _is_simple(node.func) and (pieces := _pieces(node)):
            others = [each for each in pieces if not _mentions(each, name)]
            if len(others) == len(pieces) or not all(map(_is_simple, others)):
                return False
            node = next(each for each in pieces if _mentions(each, name))
        elif isinstance(node, ast.Call) and _is_simple(node.func) and (first := _follows(node)):
            node = first
        else:
            return False
    return node.id == name


class _Rewriter(ast.NodeTransformer):
    """`visit` gives an expression that is never pending."""

    def __init__(self, code: CodeType) -> None:
        self._own = set(code.co_varnames) - set(code.co_cellvars)
        # A variable may hold the count, which a test can then read.
        self._counts = _COUNT in code.co_names

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, _SCOPES):
            return node
        if isinstance(node, ast.expr) and self._may_pend(node):
            return _ask("settle", node, self._pending(node))
        return self.generic_visit(node)

    def _may_pend(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._may_pend(node.left) or self._may_pend(node.right)
        return _is_routed(node)

    def _settled(self, node: ast.expr) -> ast.expr:
        result = self.visit(node)
        assert isinstance(result, ast.expr)
        return result

    def _pending(self, node: ast.expr, variable: str | None = None) -> ast.expr:
        """`variable` is pending already, and the node starts with it."""
        follows = _follows(node)

        def operand(each: ast.expr) -> ast.expr:
            if _mentions(each, variable):
                return self._pending(each, variable)
            return self._pending(each) if each is follows else self._settled(each)

        if isinstance(node, ast.Call) and _is_routed(node):
            if pieces := _pieces(node):
                pieces[:] = [self._piece(pieces[at:], variable) for at in range(len(pieces))]
                call = _ask("join", node, self._settled(node.func), *node.args)
            else:
                is_single = len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)
                method = "apply" if is_single and not node.keywords else "call"
                call = _ask(method, node, self._settled(node.func), *map(operand, node.args))
            call.keywords = [ast.keyword(k.arg, self._settled(k.value)) for k in node.keywords]
            return call
        is_ours = _mentions(node, variable) or self._may_pend(node)
        if is_ours and isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return _ask("add", node, operand(node.left), operand(node.right))
        return self._settled(node)

    def _piece(self, rest: list[ast.expr], variable: str | None) -> ast.expr:
        piece, *later = rest
        is_held = self._may_pend(piece) and not all(map(_is_simple, later))
        made = self._pending(piece, variable if _mentions(piece, variable) else None)
        return _ask("hold", piece, made) if is_held else made

    def _target(self, statement: ast.stmt) -> str | None:
        if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
            return None
        (target,) = statement.targets
        return target.id if isinstance(target, ast.Name) and target.id in self._own else None

    def function(self, node: ast.FunctionDef) -> bool:
        """Whether it now takes a pending argument."""
        start = int(ast.get_docstring(node) is not None)
        body, names = node.body[start:], [a.arg for a in (*node.args.posonlyargs, *node.args.args)]
        name = names[1] if body and len(names) > 1 and names[1] in self._own else None
        takes = name is not None and self._ends(body[0], name)
        node.body[start:] = self.block(body, name if takes else None)
        return takes

    def _ends(self, statement: ast.stmt, variable: str) -> bool:
        """Whether it starts with the variable, whose value nothing reads after that."""
        is_last_use = self._target(statement) == variable or isinstance(statement, ast.Return)
        value = getattr(statement, "value", None)
        return is_last_use and value is not None and _starts_with(value, variable)

    def block(
        self, statements: list[ast.stmt], pending: str | None = None, keeps: str | None = None
    ) -> list[ast.stmt]:
        """`pending` names the variable that may be so before the block, and `keeps` after it."""
        made: list[ast.stmt] = []

        def settle(at: ast.AST) -> None:
            if pending is not None:
                name = ast.copy_location(ast.Name(pending, ast.Load()), at)
                made.append(_assign(pending, _ask("settle", at, name)))

        for statement in statements:
            target, value = self._target(statement), getattr(statement, "value", None)
            if isinstance(statement, ast.If) and _is_simple(statement.test, True):
                deletes = any(isinstance(each, ast.Del) for each in ast.walk(statement))
                if deletes or self._counts or _mentions(statement.test, pending):
                    settle(statement)
                    pending = None
                branches = statement.body, statement.orelse
                ends = {self._target(each[-1]) if each else None for each in branches}
                after = (ends.pop() if len(ends) == 1 else None) or pending
                statement.body, statement.orelse = (
                    self.block(each, pending, after) for each in branches
                )
                pending = after
            elif (
                isinstance(statement, ast.AugAssign)
                and isinstance(statement.op, ast.Add)
                and isinstance(statement.target, ast.Name)
                and statement.target.id == pending
                and _is_simple(statement.value)
                and _mentions(statement, pending) == 1
            ):
                name = ast.copy_location(ast.Name(pending, ast.Load()), statement)
                statement = _assign(pending, _ask("add_to", statement, name, statement.value))
            elif isinstance(statement, ast.Assign | ast.Return) and value is not None:
                if not (pending and self._ends(statement, pending)):
                    settle(statement)
                    pending = None
                if target is None and isinstance(statement, ast.Assign):
                    self.generic_visit(statement)
                else:
                    goes_on = target is not None and (pending or self._may_pend(value))
                    statement.value = self._pending(value, pending)
                    pending = target if goes_on else None
            else:
                settle(statement)
                pending = None
                self._compound(statement)
            made.append(statement)
        if pending != keeps:
            settle(statements[-1])
        return made

    def _compound(self, statement: ast.stmt) -> None:
        """Within `with` and `try` code runs on the way out, so no variable is pending there."""
        if not isinstance(statement, ast.If | ast.For | ast.While):
            self.visit(statement)
            return
        body, orelse = self.block(statement.body), self.block(statement.orelse)
        statement.body, statement.orelse = [], []
        self.generic_visit(statement)
        statement.body, statement.orelse = body, orelse


class _Finder(ast.NodeTransformer):
    """A module's parameters, buffers and submodules are slow to find."""

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            # The compiler changes a name that begins with __.
            case ast.Attribute(ast.Name("self") as owner, name, ast.Load()) if name[:2] != "__":
                return _ask("find", node, owner, ast.copy_location(ast.Constant(name), node))
        return node if isinstance(node, (*_SCOPES, ast.pattern)) else self.generic_visit(node)


def _codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)


def _compile(source: str | ast.Module, file: str, flags: int = 0) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(source, file, "exec", flags, dont_inherit=True)  # type: ignore[no-any-return]


@lru_cache(maxsize=8)
def _codes_of(source: str, file: str) -> list[CodeType]:
    return list(_codes(_compile(source, file)))


def rewritten(code: CodeType, scope: dict[str, object]) -> Rewritten:
    if code.co_flags & _SUSPENDS or code.co_name == "<lambda>":
        raise Unsuitable("it is a lambda, a generator or a coroutine")
    if any(_INTROSPECTION.intersection(each.co_names) for each in (code, *_codes(code))):
        raise Unsuitable("it looks at its own frame")
    file = code.co_filename
    source = "".join(linecache.getlines(file, scope))
    try:
        is_current = code in _codes_of(source, file)
    except (SyntaxError, ValueError):
        is_current = False
    if not is_current:
        raise Unsuitable("its source is missing, or is not what runs")

    def is_at(name: str, line: int) -> bool:
        return (name, line) == (code.co_name, code.co_firstlineno)

    tree = _compile(source, file, ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    node = next(
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.FunctionDef)
        and is_at(each.name, (*each.decorator_list, each)[0].lineno)
    )
    _mark_computed(node, code)
    takes_pending = _Rewriter(code).function(node)
    for statement in node.body:
        _Finder().visit(statement)
    node.args.kwonlyargs.append(ast.arg(ROUTER))
    node.args.kw_defaults.append(None)
    made = _compile(ast.fix_missing_locations(tree), file)
    found = next(each for each in _codes(made) if is_at(each.co_name, each.co_firstlineno))
    return Rewritten(found, takes_pending)
