"""YAML files that people write by hand, validated with the file and line in each message."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from evenmatch.errors import InputError, suggest


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Mistake(ValueError):
    """Raised by a document's own validator, to name the keys under which it found faults."""

    def __init__(self, *faults: tuple[tuple[str | int, ...], str]) -> None:
        super().__init__(*faults)
        self.faults = faults


ANY_CASE = BeforeValidator(lambda word: word.casefold() if isinstance(word, str) else word)
D = TypeVar("D", bound=Document)
_NULL = "tag:yaml.org,2002:null"


def read_document(path: Path, model: type[D]) -> D:
    """Read `path` as `model`. Validators find the file's folder in their context."""
    document, problems = salvage_document(path, model)
    if problems or document is None:
        raise InputError(*problems)
    return document


def salvage_document(path: Path, model: type[D]) -> tuple[D | None, list[str]]:
    """Return what is sound of the document, if anything, and its problems."""
    root = _compose(path)
    try:
        content = _content(root, path)
    except RecursionError:
        raise InputError(f"{path}: an alias refers to itself.") from None
    problems: list[str] = []
    is_echo = False  # once an entry is taken out, further faults may only follow from that
    while True:
        try:
            context = {"folder": Path(path).parent.resolve()}
            return model.model_validate(content, context=context), problems
        except ValidationError as error:
            faults = list(_faults(error, model))
        for place, why in faults if not is_echo else ():
            line, keys = _locate(root, place)
            problems.append(f"{path}, line {line}: {'.'.join(keys)}{': ' if keys else ''}{why}")
        problems, is_echo = list(dict.fromkeys(problems)), True
        if not any([_take_out(content, place) for place, _ in faults]):  # noqa: C419
            return None, problems


def from_options(model: type[D], content: dict[str, Any]) -> D:
    """As `read_document`, for a document that was put together from command-line options."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = ((place[2:3] or place, why) for place, why in _faults(error, model))
        problems = (f"--{str(place[0]).replace('_', '-')}: {why}" for place, why in faults)
        raise InputError(*dict.fromkeys(problems)) from None


def _take_out(content: Any, place: Sequence[str | int]) -> bool:
    """Remove the deepest key on the way to `place`."""
    if not place or not isinstance(content, dict) or place[0] not in content:
        return False
    if not _take_out(content[place[0]], place[1:]):
        del content[place[0]]
    return True


def _compose(path: Path) -> MappingNode:
    try:
        root = YAML(typ="safe", pure=True).compose(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        why = getattr(error, "problem", None) or "save it as UTF-8"
        hint = "Indent with spaces, and retype any that were pasted as tabs or no-break spaces."
        raise InputError(f"{where}: not valid YAML: {why}. {hint}") from None
    if not isinstance(root, MappingNode):
        raise InputError(f"{path}, line 1: expected keys and values.")
    return root


def _content(node: Node, path: Path) -> Any:
    """Keep every scalar as typed, so that `007` and `no` are text wherever text is expected."""
    if isinstance(node, SequenceNode):
        return [_content(item, path) for item in node.value]
    if not isinstance(node, MappingNode):
        return None if node.tag == _NULL else node.value.strip()
    merged, own = {}, {}
    for key, value in node.value:
        if (name := str(key.value).strip()) in own:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is given twice.")
        own[name] = _content(value, path)
    if isinstance(own.get("<<"), dict):
        merged = own.pop("<<")
    return {name: value for name, value in (merged | own).items() if value is not None}


def _faults(
    error: ValidationError, model: type[Document]
) -> Iterator[tuple[Sequence[str | int], str]]:
    for fault in error.errors():
        place, cause = fault["loc"], fault.get("ctx", {}).get("error")
        if isinstance(cause, Mistake):
            yield from (((*place, *keys), why) for keys, why in cause.faults)
        elif fault["type"] == "extra_forbidden":
            yield place, f"unknown key. {suggest(str(place[-1]), _keys_beside(place, model))}"
        elif fault["type"] == "missing":
            yield place, f"{place[-1]} is required."
        else:
            yield place, f"{str(cause or fault['msg']).rstrip('.')}."


def _keys_beside(place: Sequence[str | int], model: type[Document]) -> list[str]:
    for key in place[:-1]:
        if field := model.model_fields.get(str(key)):
            model = next(_documents_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _documents_in(annotation: Any) -> Iterator[type[Document]]:
    if isinstance(annotation, type) and issubclass(annotation, Document):
        yield annotation
    for argument in get_args(annotation):
        yield from _documents_in(argument)


def _locate(node: Node, place: Sequence[str | int]) -> tuple[int, list[str]]:
    line, keys = node.start_mark.line, []
    for step in place:
        if isinstance(node, MappingNode):
            for key, value in node.value:
                if key.value == step:
                    line, node = key.start_mark.line, value
                    keys.append(str(step))
                    break
        elif isinstance(node, SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1, keys
