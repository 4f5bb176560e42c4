"""YAML files that people write by hand, validated with the file and line in each message."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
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


D = TypeVar("D", bound=Document)
_NULL = "tag:yaml.org,2002:null"


def read_document(path: Path, model: type[D]) -> D:
    """Read `path` as `model`. Validators find the file's folder in their context."""
    try:
        root = YAML(typ="safe", pure=True).compose(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        why = getattr(error, "problem", None) or "save it as UTF-8"
        raise InputError(f"{where}: not valid YAML: {why}.") from None
    if not isinstance(root, MappingNode):
        raise InputError(f"{path}, line 1: expected keys and values.")
    try:
        context = {"folder": Path(path).parent.resolve()}
        return model.model_validate(_content(root, path), context=context)
    except ValidationError as error:
        problems = (
            f"{path}, line {line}: {'.'.join(keys)}{': ' if keys else ''}{why}"
            for place, why in _faults(error, model)
            for line, keys in [_locate(root, place)]
        )
        raise InputError(*dict.fromkeys(problems)) from None
    except RecursionError:
        raise InputError(f"{path}: an alias refers to itself.") from None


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
