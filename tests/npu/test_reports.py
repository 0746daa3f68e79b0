"""The page and the trace of a simulated run, also of one that a fault ends."""

import base64
import json
import re
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from bottlenecks import Broadcast
from browser import CHROMIUM, browser
from harness import parse, tegula_command

import tegula
from tegula.tools.reports import timeline
from tegula.tools.reports.data_ways import ways_of

SLOW = Broadcast((20_000, 100))
HANG = Broadcast(taken=5)
MARKUP = '"</script><!--<img src=x onerror=alert(1)>&"'  # As the name of a FIFO.


def reported(design, folder, *options, text=None):
    page, trace, given = folder / "page.html", folder / "trace.json", design.options(folder)
    if text:
        given[0].write_text(text)
    outcome = tegula_command("sim", *given, "--report", page, "--trace", trace, *options)
    return outcome, page, json.loads(trace.read_text())["traceEvents"]


def lanes_of(page):
    """By name, each lane's heading and its cycles by state."""
    run = json.loads(re.search(r'id="run">(.*?)</script>', page.read_text())[1])
    words, lanes = np.frombuffer(zlib.decompress(base64.b64decode(run["spans"])), "<u4"), {}
    for lane in run["lanes"]:
        lengths, labels, words = np.split(words, [lane["count"], 2 * lane["count"]])
        lanes[lane["name"]] = lane, (cycles := Counter())
        for length, label in zip(lengths.tolist(), labels, strict=True):
            cycles[run["labels"][label][0]] += length
    return lanes


@pytest.mark.parametrize("runs", [1, 2])
def test_the_page_and_the_trace_have_the_cycles_of_the_last_run(runs, tmp_path):
    outcome, page, events = reported(SLOW, tmp_path, "--json", "--runs", runs)
    facts, lanes = json.loads(outcome.out), lanes_of(page)
    for unit in facts["units"]:
        lane, cycles = lanes[unit["name"]]
        assert cycles.total() == pytest.approx(facts["cycles"], abs=1)
        assert cycles["busy"] == pytest.approx(unit["cycles"]["busy"], abs=lane["count"])
        assert lane["fifo"] == (unit["fifo"] or "")
    assert lanes["S2MM 0 of tile (1, 2)"][0]["fifo"] == "@a"
    assert not re.search(r"\.(cons\d|prod)\.", page.read_text())
    spans = [event for event in events if event["ph"] == "X"]
    end = max(event["ts"] + event["dur"] for event in spans)
    assert end == pytest.approx(facts["simulated_seconds"] * 1e6, abs=0.01)
    roots = {event["args"]["root cause"] for event in spans if event["name"] == "data in @a" and "args" in event}  # fmt: skip
    assert "compute in the core of tile (0, 2)" in roots


def test_a_long_run_keeps_its_totals_in_a_bounded_page(tmp_path, monkeypatch):
    exact = lanes_of(reported(SLOW, tmp_path)[1])
    monkeypatch.setattr(timeline, "MOST_SPANS", most := sum(x["count"] for x, _ in exact.values()) // 3)  # fmt: skip
    coarse = lanes_of(reported(SLOW, tmp_path)[1])
    assert sum(lane["count"] for lane, _ in coarse.values()) <= most
    assert any(lane["grain"] for lane, _ in coarse.values())
    assert {name: x[1] for name, x in coarse.items()} == {name: x[1] for name, x in exact.items()}


def test_a_hang_has_a_page_and_a_trace_that_say_who_waits_for_whom(tmp_path):
    outcome, page, events = reported(HANG, tmp_path)
    assert (outcome.status, outcome.out) == (3, "") and "deadlock at cycle" in outcome.err
    text = page.read_text()
    assert re.search(r'class="fault">[^<]*deadlock at cycle', text)
    assert "<th>the runtime sequence<td>a token from S2MM 0 of tile (0, 0)<td>S2MM 0 of tile (0, 0), @c0" in text  # fmt: skip
    assert "<td>data in @c0<td>the core of tile (0, 2)" in text
    marks = {event["name"]: event["args"] for event in events if event["ph"] == "i"}
    assert marks["waits for room in @a"]["up_to"] == ["the core of tile (0, 2)"]
    assert any(name.startswith("deadlock at cycle") for name in marks)


def test_a_circle_of_waits_through_the_sequence_is_marked(tmp_path):
    lines = str(Broadcast()).splitlines()
    lines[-4], lines[-3] = lines[-3], lines[-4]  # The result is awaited before the input is sent.
    outcome, page, _ = reported(Broadcast(), tmp_path, text="\n".join(lines))
    marked = re.findall(r'class="circle"><th>([^<]*)', page.read_text())
    assert outcome.status == 3 and len(marked) == 6
    assert (marked[0], marked[-1]) == ("the runtime sequence", "MM2S 0 of tile (0, 0), @a")


def test_the_array_shows_every_kind_of_connection():
    module = parse("""aie.device(npu2) {
      %shim = aie.tile(0, 0)
      %mem = aie.tile(1, 1)
      %low = aie.tile(0, 2)
      %high = aie.tile(0, 3)
      aie.objectfifo @near(%low, {%high}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
      aie.objectfifo @far(%shim, {%low}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
      aie.packet_flow(1) { aie.packet_source<%mem, DMA : 0>  aie.packet_dest<%high, DMA : 1> }
      aie.cascade_flow(%high, %low)
      aie.core(%low) {
        %x = aie.objectfifo.acquire @near(Produce, 1) : memref<4xi32>
        aie.objectfifo.release @near(Produce, 1)
        aie.end
      }
      aie.core(%high) {
        %x = aie.objectfifo.acquire @near(Consume, 1) : memref<4xi32>
        aie.objectfifo.release @near(Consume, 1)
        aie.end
      }
    }""")
    tegula.apply(module, "lower-objectfifos")
    assert {way.kind: (way.fifo, way.links) for way in ways_of(module.body.block.first_op)} == {
        "a stream": ("@far", [((0, 0), (0, 1)), ((0, 1), (0, 2))]),
        "packets": ("", [((1, 1), (1, 2)), ((1, 2), (0, 2)), ((0, 2), (0, 3))]),
        "shared memory": ("@near", [((0, 2), (0, 3))]),
        "a cascade": ("", [((0, 3), (0, 2))]),
    }


OVERFLOW = "%far = aie.tile(3, 5)\n%lock = aie.lock(%far) {init = 63 : i32}\naie.core(%far) { aie.use_lock(%lock, Release, 1)\naie.end }\n"


@pytest.mark.parametrize(
    ("design", "change", "options", "message"),
    [
        (SLOW, ("aie.runtime_sequence", OVERFLOW + "aie.runtime_sequence"), [], "overflows"),
        (Broadcast((1e9,)), ("", ""), [], "watchdog"),
        (Broadcast(), ("aiex.npu.dma_wait {symbol = @c0}", ""), ["--strict"], "in flight"),
    ],
    ids=["at cycle 0", "watchdog", "strict"],
)
def test_other_faults_have_them_too(design, change, options, message, tmp_path):
    outcome, page, events = reported(design, tmp_path, *options, text=str(design).replace(*change))
    assert outcome.status == 3 and message in outcome.err
    assert re.search(f'class="fault">[^<]*{message}', page.read_text())
    assert outcome.err.splitlines()[0].split(": error: ")[1] in {event["name"] for event in events}


def test_a_file_that_cannot_be_written_does_not_hide_the_fault(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("os.replace", refuse)
    outcome = tegula_command("sim", *HANG.options(tmp_path), "--report", tmp_path / "page.html")
    assert outcome.status == 3 and "deadlock" in outcome.err and "page.html" in outcome.err


@pytest.mark.parametrize("design", [SLOW, HANG], ids=["whole", "hang"])
def test_a_users_name_stays_text(design, tmp_path):
    _, page, _ = reported(replace(design, name=MARKUP), tmp_path)
    text = page.read_text()
    assert "<img" not in text and "<!--" not in text and text.count("</script>") == 2
    assert lanes_of(page)["MM2S 0 of tile (0, 0)"][0]["fifo"] == f"@{MARKUP[1:-1]}"


@pytest.mark.full
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_timeline_zooms_pans_and_explains_in_a_browser(tmp_path):
    _, page, _ = reported(replace(SLOW, name=MARKUP), tmp_path)
    with browser(tmp_path / "profile") as tab:
        tab.open(page)
        box = tab.value("document.querySelector('canvas').getBoundingClientRect().toJSON()")
        names = tab.value("[...document.querySelectorAll('#names div')].map((x) => x.textContent)")
        y = box["top"] + (names.index("the core of tile (1, 2)") + 0.5) * box["height"] / len(names)

        def picture():
            return tab.value("document.querySelector('canvas').toDataURL()")

        def tip(at):
            tab.mouse("Moved", at, y)
            return tab.value("document.getElementById('tip').innerText")

        middle = int(box["left"] + box["width"] / 2)
        x = next(x for x in range(middle, middle + 99, 5) if "compute" in tip(x - 2) == tip(x + 2))
        whole, before = picture(), tip(x)
        assert f"waiting for data in @{MARKUP[1:-1]}; root cause: compute in the core of tile (0, 2)" in before  # fmt: skip
        tab.mouse("Wheel", x, y, deltaX=0, deltaY=-400)
        zoomed = picture()
        assert zoomed != whole and tip(x) == before
        tab.mouse("Pressed", x, y, button="left", clickCount=1)
        tab.mouse("Moved", x - 300, y, button="left", buttons=1)
        tab.mouse("Released", x - 300, y, button="left", clickCount=1)
        assert tip(x) != before and tip(x - 300) == before
        for key in "ArrowRight", "+", "-":
            earlier = picture()
            tab.press(key)
            assert picture() != earlier
        tab.press("0")
        assert picture() == whole
        assert tab.errors == [] and tab.requests == [page.as_uri()]
