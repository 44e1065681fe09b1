"""`plo new-op`: a working op to start from."""

import keyword
import re
import shutil
from pathlib import Path

_TEMPLATE, _PLACEHOLDER = Path(__file__).with_name("template"), "my_op"
_PLACEHOLDERS = re.compile(f"(mylib__)?{_PLACEHOLDER}")


def new_op(name: str) -> Path:
    """Writes the folder of that name, and returns the test in it."""
    if not re.fullmatch("[a-z][a-z0-9_]{0,79}", name) or keyword.iskeyword(name):
        raise ValueError(
            f"an op's name must be snake_case, and no keyword of Python's, got {name!r}"
        )
    # Built-in names have no "__", so later releases cannot take this one.
    type = name if "__" in name else f"mylib__{name}"
    folder = Path(name)
    try:
        folder.mkdir()
    except FileExistsError:
        raise ValueError(f"{name} exists already; choose another name, or move it away") from None
    try:
        for file in filter(Path.is_file, _TEMPLATE.iterdir()):
            text = _PLACEHOLDERS.sub(lambda found: type if found[1] else name, file.read_text("utf-8"))
            (folder / file.name.replace(_PLACEHOLDER, name)).write_text(text, "utf-8")
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder / f"test_{name}.py"
