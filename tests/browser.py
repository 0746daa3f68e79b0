"""Headless Chromium with one page, driven as a user would, through its DevTools protocol."""

import contextlib
import json
import os
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OPTIONS = (
    "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking "
    "--disable-component-update --host-resolver-rules=MAP\\ *\\ ~NOTFOUND --remote-debugging-pipe"
)


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._session, self.events = process, b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Runtime", "Network", "Page":
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "the browser has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._receive()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def value(self, script):
        """Once the page has been drawn."""
        drawn = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        expression = f"{drawn}.then(() => {script})"
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)  # fmt: skip
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, path, width=1280, height=1400):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)  # fmt: skip
        self.call("Page.navigate", url=path.as_uri())
        while not self.value("document.querySelector('#axis span') !== null"):
            assert not self.errors

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    @property
    def errors(self):
        return [x["params"] for x in self.events if x["method"] == "Runtime.exceptionThrown"]

    @property
    def requests(self):
        sent = (x for x in self.events if x["method"] == "Network.requestWillBeSent")
        return [x["params"]["request"]["url"] for x in sent]


@contextlib.contextmanager
def browser(profile):
    command = f'set -f; exec "$0" {OPTIONS} --user-data-dir="$1" 3<&0 4>&1 >/dev/null 2>&1'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["sh", "-c", command, CHROMIUM, profile], **pipes) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
