"""Small random changes to bytes, text, JSON and protobuf messages. `rng` is a `random.Random`."""

import re

_NUMBERS = 0, 0, 1, 1, 2, 3, -1, -1, -2, 7, 255, 2**16, 2**31 - 1, -(2**31), 2**40, 2**63 - 1
_FLOATS = 0.0, -1.0, 0.5, 1e30, 1e-30, float("inf"), float("nan")
_TOKEN = re.compile(r'\d+|[%@#!^]?[A-Za-z_][\w.-]*|"[^"\n]*"|\s+|.', re.DOTALL)


def of_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        run = data[at : at + rng.choice([1, 1, 4, 50, len(data)])]
        data[at : at + len(run)] = rng.choice([rng.randbytes(len(run)), b"\xff" * len(run), bytes(len(run)), b"", run * 2])  # fmt: skip
    return bytes(data)


def _kind(token):
    return "number" if token[0].isdigit() else "word" if token[0].isalpha() else token[0]


def of_text(rng, text):
    """Mostly one token for another of its kind, since that gets past the parser."""
    if rng.random() < 0.2:
        lines = text.splitlines(keepends=True)
        line = rng.choice([lines.pop, lines.__getitem__])(rng.randrange(len(lines)))
        lines.insert(rng.randint(0, len(lines)), rng.choice([line, ""]))
        return "".join(lines)
    tokens = re.findall(_TOKEN, re.sub(r"(?<=\d)x(?=\w)", "\0", text))
    places = [at for at, token in enumerate(tokens) if token[0].isalnum() or token[1:].strip()]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not places or rng.random() < 0.15:
            tokens[rng.randrange(len(tokens))] = rng.choice([" ", "é", "\n", rng.choice(tokens)])
        elif _kind(tokens[at := rng.choice(places)]) == "number":
            tokens[at] = str(rng.choice([*_NUMBERS, 10**30, 1.5, int(tokens[at]) + 1 if tokens[at].isdigit() else 0]))  # fmt: skip
        else:
            tokens[at] = rng.choice([x for x in tokens if _kind(x) == _kind(tokens[at])])
    return "".join(tokens).replace("\0", "x")


def _entries(data):
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from _entries(data[key])


def change_json(rng, data):
    entries = list(_entries(data))
    parent, key = rng.choice(entries)
    old, alike = parent[key], [x[k] for x, k in entries if k == key and not any(_entries(x[k]))]
    if rng.random() < 0.15:
        del parent[key]
    elif rng.random() < 0.15:
        parent[key] = rng.choice([None, True, "", "\ud800", "[/]", [], {}, 1.5, [old], 10**30])
    elif isinstance(old, list):
        parent[key] = rng.choice([old[1:], old[::-1], old + old[:1], []])
    else:
        parent[key] = rng.choice(_NUMBERS if type(old) is int else alike or [None])


def _fields(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def change_message(rng, root):
    fields = list(_fields(root))
    chosen = rng.choice(list(dict.fromkeys(field.full_name for _, field in fields)))
    alike = [pair for pair in fields if pair[1].full_name == chosen]
    message, field = rng.choice(alike)
    old = getattr(message, field.name)

    def other(value):
        if isinstance(value, str):
            known = getattr(rng.choice(alike)[0], field.name)
            return rng.choice(
                ["", "other", *[rng.choice(known) if field.is_repeated else known] * 4]
            )
        if isinstance(value, bytes):
            return of_bytes(rng, value)
        if field.enum_type:
            return rng.choice(field.enum_type.values).number
        if field.name in ("elem_type", "data_type"):
            return rng.randrange(28)
        return rng.choice(_FLOATS if isinstance(value, float) else [*_NUMBERS, value // 2])

    try:
        if rng.random() < 0.1 or (field.message_type and not field.is_repeated):
            message.ClearField(field.name)
        elif not field.is_repeated:
            setattr(message, field.name, other(old))
        elif field.message_type or rng.random() < 0.3:
            at = rng.randrange(len(old))
            old.extend([old[at]] * rng.randint(0, 1))
            del old[at : at + rng.randint(0, 1)]
        else:
            old[at] = other(old[at := rng.randrange(len(old))])
    except ValueError:  # The number does not fit the field.
        message.ClearField(field.name)
