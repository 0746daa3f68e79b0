"""Changes to `.tgm` files that their checksums do not show."""

import json
import zipfile
import zlib


def with_value(original, path, member, *keys, value):
    """The file as another program would write it, with one value changed and right checksums."""
    with zipfile.ZipFile(original) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    tree = place = json.loads(members[member])
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    members[member] = json.dumps(tree).encode()
    manifest = json.loads(members.pop("manifest.json"))
    manifest["members"] = {
        name: {"size": len(data), "crc32": zlib.crc32(data)} for name, data in members.items()
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {"manifest.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, data)
    return path
