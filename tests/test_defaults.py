import ast
import inspect

from gamkit import defaults


def test_no_constant_is_defined_twice():
    nodes = ast.walk(ast.parse(inspect.getsource(defaults)))
    names = [each.id for each in nodes if isinstance(each, ast.Name)]
    assert sorted(names) == sorted(set(names))
