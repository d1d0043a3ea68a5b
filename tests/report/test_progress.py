import io
import itertools
import re
import sys

import pytest

from gamkit import gam
from gamkit.report import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch, data):
    """What a fit writes to `stream`, if each look at the clock takes `seconds`."""

    def run(stream, seconds, **options):
        monkeypatch.setattr(progress, "monotonic", itertools.count(0, seconds).__next__)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            gam("y ~ s(x) + s(z)", data, **options)
        return stream.getvalue()

    return run


def test_a_long_fit_shows_a_bar_in_a_terminal(shown):
    assert "Fitting" in shown(Terminal(), 1.5)


def test_a_long_fit_shows_a_bar_in_a_notebook(shown, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    assert "Fitting" in shown(io.StringIO(), 1.5)


def test_short_fits_and_logs_stay_silent(shown):
    assert shown(Terminal(), 0.001) == ""
    assert shown(io.StringIO(), 60) == ""


def test_true_forces_the_bar_and_false_silences_it(shown):
    assert re.search(r"100%.* \d+ sweeps\n$", shown(io.StringIO(), 0, progress=True))
    assert shown(Terminal(), 60, progress=False) == ""


def test_the_bar_is_on_a_log_scale_never_moves_back_and_stays_unfilled_after_an_error(capsys):
    def interrupted():
        with progress.Progress(True, tol=1e-3) as bar:
            for remaining in (100, 1, 10):
                bar.on_sweep(remaining)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert re.findall(r"(\d+)%", capsys.readouterr().err)[-1] == "38"  # 2 of 5 decades, of 95%.
