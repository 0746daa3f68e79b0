"""Edits the source of a loaded module's functions, in memory."""

import gc
import importlib
import inspect
import re
from types import CodeType, FunctionType


def _codes(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes(inner)


def mutate(monkeypatch, module_name, old, new):
    """As if the file had `new` for `old`, which must be there once, however it is wrapped.

    The functions get new code, so the edit reaches whoever has imported or registered them.
    """
    module = importlib.import_module(f"tegula.{module_name}")
    source, file = inspect.getsource(module), module.__file__
    matches = list(re.finditer(r"\s+".join(map(re.escape, old.split())), source))
    assert len(matches) == 1, f"{module_name} has {old!r} {len(matches)} times; renew this mutant"
    edited = source[: matches[0].start()] + new + source[matches[0].end() :]
    before, after = (
        {code.co_qualname: code for code in _codes(compile(text, file, "exec"))}
        for text in (source, edited)
    )
    changed = {name for name, code in after.items() if code != before.get(name)}
    gc.unfreeze()  # Or else the collector would not know of what was imported.
    functions = [
        each
        for each in gc.get_referrers(vars(module))
        if isinstance(each, FunctionType) and "<" not in each.__code__.co_qualname
    ]
    functions = [each for each in functions if each.__code__.co_qualname in changed]
    assert functions, f"{old!r} is in no function of {module_name}"
    for function in functions:
        monkeypatch.setattr(function, "__code__", after[function.__code__.co_qualname])
