"""How a recorded module was built."""

from types import SimpleNamespace

from testgen.model.recording import Note, RecordedCall, Sort, leaves_of
from testgen.recordings.calls import plain_value

_SEQUENCES = (Sort.TUPLE, Sort.LIST)


def is_repeatable(call: RecordedCall) -> bool:
    """From plain values, and from objects that hold such values."""
    return all(_is_plain(note) or note.sort is Sort.OBJECT for note in (call.constructor or {}).values())


def _is_plain(note: Note) -> bool:
    is_container = note.sort in (*_SEQUENCES, Sort.DICT)
    return note.sort in (Sort.PLAIN, Sort.DTYPE, Sort.DEVICE) or (
        is_container and all(map(_is_plain, note.members.values()))
    )


def _given(call: RecordedCall) -> dict[str, Note]:
    """Without an empty `*args` or `**kwargs`."""
    notes = call.constructor or {}
    return {name: note for name, note in notes.items() if note.members or note.sort not in (Sort.TUPLE, Sort.DICT)}


def plain_values(call: RecordedCall) -> list[object]:
    leaves = (leaf for note in _given(call).values() for leaf in leaves_of(note, "").values())
    return [plain_value(leaf) for leaf in leaves if leaf.sort is Sort.PLAIN]


def arguments(call: RecordedCall) -> tuple[object, ...]:
    """For inference, which has no use for a dtype or a device."""

    def value(note: Note) -> object:
        if note.sort is Sort.OBJECT:
            return SimpleNamespace(**{key: value(each) for key, each in note.members.items() if _is_plain(each)})
        if note.sort in _SEQUENCES:
            return tuple(map(value, note.members.values()))
        return plain_value(note) if note.sort is Sort.PLAIN else None

    return tuple(map(value, _given(call).values()))


def source(call: RecordedCall) -> str | None:
    """As a test passes them."""
    return ", ".join(f"{name}={_source(note)}" for name, note in _given(call).items()) or None


def _source(note: Note) -> str:
    members = {key: _source(each) for key, each in note.members.items() if _is_plain(each)}
    match note.sort:
        case Sort.OBJECT:
            return f"SimpleNamespace({', '.join(f'{key}={text}' for key, text in members.items())})"
        case Sort.DICT:
            return "{" + ", ".join(f"{key!r}: {text}" for key, text in members.items()) + "}"
        case Sort.LIST:
            return f"[{', '.join(members.values())}]"
        case Sort.TUPLE:
            return f"({''.join(f'{text}, ' for text in members.values()).rstrip()})"
        case Sort.DTYPE:
            return f"torch.{note.value}"
        case Sort.DEVICE:
            return "DEVICE"
    return f"float({note.value!r})" if note.origin else repr(note.value)
