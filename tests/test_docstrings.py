"""The examples in the public docstrings run, and print what they show."""

import doctest
import inspect
import pkgutil
import re

import pytest

import gamkit
from tests.manual import NUMBER, ROOT

REFERENCE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
NAMES = [name for name in re.findall(r"^::: (\S+)", REFERENCE, re.M) if name != "gamkit.errors"]


class Checker(doctest.OutputChecker):
    """A decimal may be off by 2%, or by one in its last digit, as on another platform."""

    def check_output(self, want, got, optionflags):
        if NUMBER.sub("#", want).split() != NUMBER.sub("#", got).split():
            return super().check_output(want, got, optionflags)
        return all(map(agree, NUMBER.findall(want), NUMBER.findall(got)))


def agree(shown, printed):
    if shown == printed or "." not in shown:
        return shown == printed
    unit = 0 if "e" in shown else 10.0 ** -len(shown.partition(".")[2])
    a, b = (float(each.replace(",", "")) for each in (shown, printed))
    return a == pytest.approx(b, rel=0.02, abs=1.01 * unit)


def run(documented, names):
    """Run one docstring's examples, and return the names that they leave defined."""
    test = doctest.DocTestParser().get_doctest(documented.__doc__ or "", names, "", None, None)
    assert not any(example.options.get(doctest.SKIP) for example in test.examples)
    report = []
    runner = doctest.DocTestRunner(Checker(), verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    return test.globs


def methods(cls):
    """Its public methods, but for those that it inherits from another class in the reference."""
    listed = {pkgutil.resolve_name(name) for name in NAMES} - {cls}
    inherited = {base for each in listed.intersection(cls.__mro__) for base in each.__mro__}
    for base in (each for each in cls.__mro__ if each not in inherited):
        if base.__module__.startswith("gamkit."):
            public = (each for name, each in vars(base).items() if not name.startswith("_"))
            yield from filter(inspect.isfunction, public)


@pytest.mark.usefixtures("fresh_session")
@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_has_examples_that_run(name, monkeypatch):
    """A method's example continues from that of its class."""
    monkeypatch.setattr(gamkit.families.registry, "_registered", {})
    documented = pkgutil.resolve_name(name)
    assert ">>> " in documented.__doc__
    names = run(documented, {"__name__": "example"})
    for method in methods(documented) if inspect.isclass(documented) else ():
        run(method, names)
