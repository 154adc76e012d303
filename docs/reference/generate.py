"""Write the generated part of the reference pages from holdsup's own declarations: `make docs`.

Each page keeps its introduction, which is written by hand and ends at `MARK`.
"""

import ast
import inspect
import pkgutil
import re
import textwrap
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel

import holdsup
import holdsup.ideas
import holdsup.methods
from holdsup import _report
from holdsup._api.idea import declared_knobs
from holdsup._cli import main
from holdsup._protocol.rules import VERDICTS

FOLDER = Path(__file__).parent
MARK = "<!-- `make docs` writes the rest of this page from the source. Do not edit it here. -->"
PYTHON_SECTIONS = {
    "Writing an idea": ("Idea", "knob", "Check", "Batch", "Run", "Trained", "About"),
    "Writing a track": ("Track",),
    "Using a result": ("Report", "train", "HoldsupError"),
    "Commands as functions": tuple(main.commands),
}
NEVER_CALLED = holdsup.Idea, holdsup.Run, holdsup.Trained  # Users subclass or receive these.
JSON_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(x.split()).replace("|", r"\|") for x in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def attributes(cls: type) -> dict[str, tuple[str, str]]:
    """The default and the docstring of each public attribute. Python keeps no such docstring."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    found = {}
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            default = ast.unparse(node.value) if isinstance(node.value, ast.Constant) else ""
            text = after.value.value if isinstance(after, ast.Expr) else ""
            found[node.target.id] = default, text
    return found


def commands_page() -> Iterator[str]:
    links = {name: f"[`{name}`](#holdsup-{name})" for name in main.commands}
    summaries = [(links[name], x.get_short_help_str(200)) for name, x in main.commands.items()]
    yield table(("Command", "Job"), summaries)
    yield "## Exit status"
    yield main.epilog
    for name, command in main.commands.items():
        context = click.Context(command, info_name=f"holdsup {name}", show_default=True)
        usage = " ".join([context.info_name, *command.collect_usage_pieces(context)])
        yield f"## holdsup {name}"
        yield f"```text\n{usage}\n```"
        yield inspect.cleandoc(command.help)
        yield f"In Python: [`holdsup.{name}`](python.md#holdsup{name})."
        keywords = inspect.signature(getattr(holdsup, name)).parameters
        rows = []
        for option in command.params:
            if isinstance(option, click.Option):
                flag, text = option.get_help_record(context)
                repeats = " May be repeated." if option.multiple and "several" not in text else ""
                keyword = f"`{option.name}`" if option.name in keywords else ""
                rows.append((f"`{flag}`", keyword, text + repeats))
        if rows:
            yield table(("Flag", "Python keyword", "Meaning"), rows)


def type_text(annotation: Any, models: list[type[BaseModel]]) -> str:
    """A field's type in JSON's words. Models that it mentions are appended to `models`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in arguments)
    if origin is Annotated:
        return type_text(arguments[0], models)
    parts = [type_text(argument, models) for argument in arguments]
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(parts))
    if origin is tuple:
        return f"pair ({'; '.join(parts)})"
    if origin in (list, dict):
        item = f"({parts[-1]})" if " or " in parts[-1] else parts[-1]
        return f"list of {item}" if origin is list else f"object of {item}"
    if issubclass(annotation, BaseModel):
        if annotation not in models:
            models.append(annotation)
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    return JSON_NAMES.get(annotation, annotation.__name__)


def summary_of(annotation: Any) -> str:
    """The first line of the docstring of the model that a field holds, if it holds one."""
    for part in (annotation, *get_args(annotation)):
        if inspect.isclass(part) and issubclass(part, BaseModel) and part.__doc__:
            return part.__doc__.splitlines()[0]
    return ""


def report_page() -> Iterator[str]:
    yield "## Verdicts"
    yield table(("Verdict", "Meaning"), [(f"`{name}`", text) for name, text in VERDICTS.items()])
    models: list[type[BaseModel]] = [_report.Report]
    for model in models:  # The list grows as fields mention further models.
        model.model_rebuild()
        yield f"## {model.__name__}"
        if model.__doc__:
            yield inspect.cleandoc(model.__doc__).split("\n\n>>>")[0]
        rows = []
        for name, (_, text) in attributes(model).items():
            annotation = model.model_fields[name].annotation
            meaning = re.sub(r"\bNone\b", "`null`", text or summary_of(annotation))
            rows.append((f"`{name}`", type_text(annotation, models), meaning))
        yield table(("Key", "Type", "Meaning"), rows)


def registered_warnings() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(Path(__file__).with_name("warnings.toml").read_text(encoding="utf-8"))


def warnings_page() -> Iterator[str]:
    for group, entries in registered_warnings().items():
        yield f"## {group}"
        rows = [(f"`{code}`", meaning, advice) for code, (meaning, advice) in entries.items()]
        yield table(("Code", "Meaning", "What to do"), rows)


def call(name: str, function: Callable[..., Any]) -> str:
    """A signature without its annotations, which mostly name private types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}"


def prose(docstring: str) -> str:
    """A docstring as Markdown, with each example in a code block."""
    paragraphs = inspect.cleandoc(docstring).split("\n\n")
    return "\n\n".join(f"```pycon\n{x}\n```" if x.startswith(">>>") else x for x in paragraphs)


def described(path: str, thing: Any) -> Iterator[str]:
    yield f"### {path}"
    is_class = inspect.isclass(thing)
    if not is_class or ("__init__" in vars(thing) and thing not in NEVER_CALLED):
        lines = textwrap.wrap(call(path, thing), 96, subsequent_indent="    ")
        yield "\n".join(["```python", *lines, "```"])
    yield prose(thing.__doc__)
    if not is_class:
        return
    found = attributes(thing)
    if any(text for _, text in found.values()):
        rows = [(f"`{name}`", x and f"`{x}`", text) for name, (x, text) in found.items()]
        yield table(("Attribute", "Default", "Meaning"), rows)
    for name, member in vars(thing).items():
        is_public = not name.startswith(("_", "model_"))
        if is_public and isinstance(member, property) and member.__doc__:
            yield f"**`{name}`**: {prose(member.__doc__)}"
        elif is_public and inspect.isfunction(member) and member.__doc__:
            yield f"**`{call(name, member)}`**: {prose(member.__doc__)}"


def bundled_methods() -> Iterator[tuple[str, ...]]:
    for module in pkgutil.iter_modules(holdsup.ideas.__path__):
        if module.name.startswith("_"):
            continue
        names = vars(import_module(f"holdsup.ideas.{module.name}")).values()
        (idea,) = [x for x in names if inspect.isclass(x) and vars(x).get("about")]
        own_knobs = declared_knobs(idea).keys() - declared_knobs(holdsup.Idea).keys()
        yield (
            f"`{module.name.replace('_', '-')}`",
            idea.__doc__.splitlines()[0],
            f"`{idea.track}`",
            idea.baseline.__doc__ if idea.baseline else "AdamW",
            ", ".join(f"`{name}`" for name in sorted(own_knobs)),
            ", ".join(idea().controls()),
        )


def python_page() -> Iterator[str]:
    for title, names in PYTHON_SECTIONS.items():
        yield f"## {title}"
        for name in names:
            yield from described(f"holdsup.{name}", getattr(holdsup, name))
    yield "## holdsup.methods"
    yield prose(holdsup.methods.__doc__)
    yield "Each method is also a bundled idea, as in `holdsup run knieper`."
    yield table(("Idea", "Title", "Track", "Baseline", "Own knobs", "Controls"), bundled_methods())
    for name in holdsup.methods.__all__:
        yield from described(name, getattr(holdsup.methods, name))


PAGES = {
    "commands.md": commands_page,
    "report.md": report_page,
    "warnings.md": warnings_page,
    "python.md": python_page,
}


def text_of(page: str) -> str:
    introduction, _ = (FOLDER / page).read_text(encoding="utf-8").split(MARK)
    return "\n\n".join([introduction + MARK, *PAGES[page]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(text_of(page), encoding="utf-8")
