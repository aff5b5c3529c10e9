"""A video made from the frames of a trace, so that passing tests pay for no recording."""

from __future__ import annotations

import json
import subprocess
import zipfile
from pathlib import Path
from typing import Any

_RATE = 10
_LONGEST_PAUSE = 2


def frames_by_page(trace: zipfile.ZipFile) -> list[list[dict[str, Any]]]:
    pages: dict[str, list[dict[str, Any]]] = {}
    for name in trace.namelist():
        if name.endswith(".trace"):
            with trace.open(name) as lines:
                for event in (json.loads(line) for line in lines if b'"screencast-frame"' in line[:40]):
                    pages.setdefault(event["pageId"], []).append(event)
    return list(pages.values())


def encode(ffmpeg: str, trace: zipfile.ZipFile, frames: list[dict[str, Any]], video: Path) -> str | None:
    """Write a WebM file, or say why not. It needs no more than Playwright's cut-down ffmpeg has."""
    scale = min(1, 800 / max(frames[-1]["width"], frames[-1]["height"]))
    width, height = (max(2, int(frames[-1][side] * scale) & ~1) for side in ("width", "height"))
    command = [ffmpeg, "-loglevel", "error", "-f", "image2pipe", "-framerate", str(_RATE), "-c:v", "mjpeg"]
    command += ["-i", "pipe:0", "-an", "-vf", f"scale={width}:{height}", "-c:v", "vp8", "-b:v", "1M"]
    command += ["-deadline", "realtime", "-speed", "8", "-threads", "1", "-y", str(video)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as encoder:
        assert encoder.stdin
        ends = [frame["timestamp"] for frame in frames[1:]] + [frames[-1]["timestamp"] + 1000]
        try:
            for frame, end in zip(frames, ends, strict=True):
                # Playwright has named the file in two ways.
                picture = trace.read(frame.get("file") or f"resources/{frame['sha1']}")
                # Every frame shows, however brief, and a wait for a timeout is cut short.
                for _ in range(max(1, round(min((end - frame["timestamp"]) / 1000, _LONGEST_PAUSE) * _RATE))):
                    encoder.stdin.write(picture)
        except BrokenPipeError:
            pass
    if encoder.returncode:
        video.unlink(missing_ok=True)
        return f"{ffmpeg} exited with status {encoder.returncode}; it must have the VP8 encoder"
    return None
