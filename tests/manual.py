"""Run the README's and the manual's code. To refresh what they show: python -m tests.manual."""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?", re.M | re.S
)


def run(page):
    """Run a page's blocks in order in one namespace, and yield each with what it printed."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # With these blank lines, a traceback gives the line in the page.
        code = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page, "exec"), namespace)
        yield block, printed.getvalue()


def refresh(page):
    text = page.read_text(encoding="utf-8")
    if "```text" not in text:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block, printed in reversed(list(run(page))):
            if block["shown"] is not None:
                text = text[: block.start("shown")] + printed + text[block.end("shown") :]
        for picture in Path().glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "images")
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for page in PAGES:
        refresh(page)
