"""Protocols by name, from TOML files and from manifests, all through one loader."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from bearingbench.protocols.errors import UserError, unknown_name
from bearingbench.protocols.schema import Protocol

BUILT_IN = Path(__file__).parent / "builtin"
MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")

Model = TypeVar("Model", bound=BaseModel)


def list_protocols() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def list_suites() -> dict[str, tuple[str, ...]]:
    real = [name for name in list_protocols() if name != "demo"]
    papers = {
        paper: tuple(name for name in real if name.startswith(paper)) for paper in ("lai2025", "cui2026")
    }
    standard = tuple(name for name in real if not name.startswith(tuple(papers)))
    return {**papers, "standard": standard, "all": standard + sum(papers.values(), ())}


def load_protocol(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Protocol:
    """The protocol of a name, a TOML file or a manifest, with nested `overrides` merged over it."""
    own = _fields(str(source), Path(), ())
    fields = _merged(own, overrides or {})
    protocol = validated(Protocol, {"name": ""} | fields, source)
    if protocol.data.manifest and "kind" not in protocol.split.model_fields_set:
        from bearingbench.protocols.manifest import read_manifest

        if any(row.part for row in read_manifest(Path(protocol.data.manifest))):
            protocol = validated(
                Protocol, {"name": ""} | _merged(fields, {"split": {"kind": "given"}}), source
            )
    name = protocol.name or f"{Path(source).stem}-{protocol.split.kind}"
    if protocol.name and _split_kind(fields) != _split_kind(own):
        name += f" split by {protocol.split.kind}"  # so that no table passes it off as the original
    return protocol.model_copy(update={"name": name})


def _split_kind(fields: Mapping[str, Any]) -> str:
    return fields.get("split", {}).get("kind", "time")


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and paths forward slashes."
        ) from error


def validated(model_class: type[Model], mapping: Mapping[str, Any], source: str | Path) -> Model:
    """`mapping` as a `model_class`, or one error that explains everything wrong with `source`."""
    try:
        return model_class.model_validate(mapping)
    except ValidationError as error:
        # A list whose only entry is wrong is also reported as too short, which would mislead.
        faults = [fault for fault in error.errors() if fault["type"] != "too_short"] or error.errors()
        raise UserError(f"{source}: " + "\n".join(_explain(model_class, fault) for fault in faults)) from None


def _explain(model_class: type[BaseModel], fault: Mapping[str, Any]) -> str:
    path = [step for step in fault["loc"] if isinstance(step, str)]
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        sections = _sections(model_class)
        homes = [name for name, section in sections.items() if path[-1] in section.model_fields]
        if homes or path[-1] in model_class.model_fields:
            place = f"under [{homes[0]}]" if homes else "at the top, above the first [section]"
            return f"Unknown key {key!r}. {path[-1]!r} belongs {place}."
        for step in path[:-1]:
            model_class = _sections(model_class).get(step, model_class)
        where = f"[{'.'.join(path[:-1])}] " if path[:-1] else ""
        return str(unknown_name(f"{where}key", path[-1], model_class.model_fields))
    if fault["type"] == "literal_error":
        return str(unknown_name(key, str(fault["input"]), fault["ctx"]["expected"].split("'")[1::2]))
    if fault["type"] == "missing":
        return f"{key!r} is missing or incomplete."
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    wanted = {"tuple_type": "Input should be a list", "model_type": "Input should be a [section]"}
    return f"{key} = {fault['input']!r}: {wanted.get(fault['type'], fault['msg'])}."


def _sections(model_class: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """The fields that are models themselves, or collections of them."""
    return {
        name: inner
        for name, field in model_class.model_fields.items()
        for inner in (field.annotation, *get_args(field.annotation))
        if isinstance(inner, type) and not get_args(inner) and issubclass(inner, BaseModel)
    }


def _fields(source: str, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """What `source` sets, over what it extends. Paths are relative to the file that names them."""
    path = folder / Path(source).expanduser()
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return {"data": {"manifest": str(path.absolute())}}
    if source in list_protocols():
        path = BUILT_IN / f"{source}.toml"
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{source} is a workbook. Save the manifest as CSV, and give that file.")
    elif path.suffix.lower() != ".toml":
        raise unknown_name("protocol", source, [*list_protocols(), *list_suites()])
    if path.resolve() in children:
        raise UserError(f"{path} extends itself. Remove an 'extends' line.")
    fields = {"name": path.stem} | read_toml(path)
    data = fields.get("data")
    if isinstance(data, dict) and isinstance(data.get("manifest"), str):
        data["manifest"] = str((path.parent / Path(data["manifest"]).expanduser()).absolute())
    if "extends" not in fields:
        return fields
    return _merged(_fields(str(fields.pop("extends")), path.parent, (*children, path.resolve())), fields)


# Changing one of these keys starts its section afresh, since the section's other keys were set for it.
_GOVERNING = {"data": ("dataset", "manifest"), "split": ("kind",)}


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, new in changes.items():
        old = base.get(name)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            governing = _GOVERNING.get(name, ())
            was_set = any(key in old for key in governing)
            if not (was_set and any(new[key] != old.get(key) for key in governing if key in new)):
                new = {**old, **new}
        merged[name] = new
    return merged
