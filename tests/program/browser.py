"""Drives Chromium over its DevTools pipe, and records what its page requests and complains of."""
import base64
import json
import os
import select
import signal
import socket

from harness import PATIENCE, until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
KEY_CODES = {"Tab": 9, "Enter": 13}


class Browser:
    def __init__(self, bag):
        self.requests = []  # Their URLs.
        self.errors = []
        self._pipe, theirs = socket.socketpair()
        with theirs:
            # It reads commands from descriptor 3 and answers on 4. No name resolves, so it reaches only loopback.
            self._process = bag.spawn(
                "sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", "chromium", *FLAGS, "--remote-debugging-pipe",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
                f"--user-data-dir={bag.cwd.parent / 'profile'}", stdin=theirs)
        self._unread = b""
        self._id = 0
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1200, 800)

    def call(self, method, **params):
        self._id += 1
        message = {"id": self._id, "method": method, "params": params} | self._session
        self._pipe.sendall(json.dumps(message).encode() + b"\0")
        while (message := self._receive()).get("id") != self._id:
            self._record(message.get("method"), message.get("params"))
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._pipe], [], [], PATIENCE)[0], "Chromium does not answer"
            piece = self._pipe.recv(1 << 20)
            assert piece, "Chromium has ended"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _record(self, event, facts):
        if event == "Network.requestWillBeSent":
            self.requests.append(facts["request"]["url"])
        elif event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Page.javascriptDialogOpening"):
            self.errors.append(facts)
        elif event == "Log.entryAdded" and facts["entry"]["level"] in ("warning", "error"):
            self.errors.append(facts["entry"])

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, url):
        self.call("Page.navigate", url=url)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def texts(self, selector):
        """Of the elements that match, as they are shown."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".map(element => element.innerText ?? element.textContent)")

    def await_text(self, text, selector="body"):
        until(lambda: any(text in shown for shown in self.texts(selector)), f"{text!r} in {selector}")

    def await_count(self, selector, count):
        until(lambda: len(self.texts(selector)) == count, f"{count} of {selector}")

    def _reach(self, text, selector, action):
        script = f"""[...document.querySelectorAll({json.dumps(selector)})]
            .filter(element => element.textContent.includes({json.dumps(text)})).slice(0, 1)
            .map(element => {action}).length"""
        until(lambda: self.evaluate(script), f"{text!r} in {selector}")

    def click(self, text, selector="a, button"):
        self._reach(text, selector, "element.dispatchEvent(new MouseEvent('click', {bubbles: true}))")

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=KEY_CODES[key],
                      text="\r" if key == "Enter" and kind == "keyDown" else "")

    def enter(self, text):
        """Into the page's one field."""
        self._reach("", "input", "element.select() ?? element.focus()")
        self.call("Input.insertText", text=text)
        self.press("Enter")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._pipe.close()
