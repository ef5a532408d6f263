"""Drives `wavetank debug` through a pseudo-terminal: `terminal.py SCENE WAVETANK FLAGS... -- PROGRAM...`.

The expected values are worked out from the sources in `examples/debug`.
"""

from __future__ import annotations

import os
import pty
import re
import select
import sys

PROMPT = "(wavetank) "
SECONDS = 300


class Terminal:
    def __init__(self, wavetank: str, arguments: list[str]) -> None:
        self.process, self.terminal = pty.fork()
        if self.process == 0:
            os.execve(wavetank, [wavetank, "debug", "--quiet", *arguments], {**os.environ, "TERM": "xterm"})
        self.read_until(PROMPT)

    def read_until(self, *parts: str) -> str:
        """What it prints until these have come in this order, less the escapes that edit the line."""
        raw = b""
        while True:
            text = re.sub(r"\x1b\[[?\d;]*[a-zA-Z]|\r", "", raw.decode(errors="replace"))
            if re.search(".*".join(map(re.escape, parts)), text, re.DOTALL):
                return text
            assert select.select([self.terminal], [], [], SECONDS)[0], f"it has stalled after:\n{text}"
            raw += os.read(self.terminal, 1 << 16)

    def type(self, keys: str, *expected: str) -> str:
        os.write(self.terminal, f"{keys}\r".encode())
        answer = self.read_until("\n", PROMPT).partition("\n")[2]
        assert all(part in answer for part in expected), f"{keys!r} was to give {expected}:\n{answer}"
        return answer

    def follow(self, story: str, value: str, *expected: str) -> str:
        """The origin of the input of `story` that has `value`."""
        found = re.search(rf"(#\d+) .* = {re.escape(value)}$", story, re.MULTILINE)
        assert found, f"no input is {value}:\n{story}"
        return self.type(f"origin {found[1]}", *expected)

    def leave(self) -> None:
        os.write(self.terminal, b"\x04")
        assert os.waitpid(self.process, 0)[1] == 0


def hip(terminal: Terminal) -> None:
    """`out[127]` should be the mean of 381, 384 and 387."""
    terminal.type("bre\t smooth.hip:24 if blockIdx.x == 1 && threadIdx.x == 70", "Breakpoint 1")
    terminal.type("run", "float result = mean", "workgroup (1, 0, 0)")
    terminal.type("print in[first + ow\t]", "= 594.0")
    terminal.type("step", "at smooth.hip:10")
    terminal.type("", "return sum / 3")
    terminal.type("print sum", "= 1791.0")
    terminal.type("reverse-step", "float sum =")
    terminal.type("\x1b[A", "float result = mean")
    terminal.type("delete")
    terminal.type("watch out[255]")
    terminal.type("continue", "Watchpoint 2", "New value = 767.0")
    terminal.type("finish", "has ended")
    story = terminal.type("origin out[127]", "out[127] = 383.0", "smooth.hip:11")
    story = terminal.follow(story, "1149.0", "v_add_f32", "smooth.hip:10")
    terminal.follow(story, "384.0", "from $lds+516", "smooth.hip:21", "lane 1", "from in[128]")
    terminal.type("continue", "out[127] is 383, not 384", "status 1")


def triton(terminal: Terminal) -> None:
    """The first row's 100 values sum to 4950, and its 28 masked lanes each add 1."""
    terminal.type("break normalise.py:15 if program_id.x == 2")
    terminal.type("run", "values = tl.load", "workgroup (2, 0, 0)")
    terminal.type("info args", "columns = 100", "source = 0x")
    terminal.type("info accesses", "source[200] at 0x", "= 200.0")
    terminal.type("delete")
    terminal.type("tbreak normalise.py:16 if wave == 1")
    terminal.type("continue", "total = tl.sum")
    terminal.type("next", "tl.store")
    terminal.type("reverse-next", "total = tl.sum")
    terminal.type("watch target[399]")
    terminal.type("continue", "store of target[399]", "New value = 0.011407")
    terminal.type("finish", "has ended")
    story = terminal.type("origin target[99]", "normalise.py:17")
    terminal.follow(story, "4978.0", "normalise.py:16")
    terminal.type("break normalise.py:15 if program_id.x == 0 && wave == 1")
    terminal.type("delete 3")
    terminal.type("reverse-continue", "workgroup (0, 0, 0), wave 1")
    accesses = terminal.type("info accesses all", "source[99] at")
    assert "source[100]" not in accesses, accesses
    terminal.type("continue", "status 1")


def chatter(terminal: Terminal) -> None:
    terminal.type("record")
    output = terminal.type("run", "Fault")
    output += terminal.type("origin out[1]", "out[1] = 8", "chatter.hip:13")
    output += terminal.type("reverse-continue", "no more history")
    output += terminal.type("continue", "Fault")
    output += terminal.type("continue", "status 1")
    for line in ["lane 0 has started", "lane 1 has stored", "Device-side assertion"]:
        assert output.count(line) == 1, output


if __name__ == "__main__":
    session = Terminal(sys.argv[2], sys.argv[3:])
    {"hip": hip, "triton": triton, "chatter": chatter}[sys.argv[1]](session)
    session.leave()
