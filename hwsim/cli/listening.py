"""`hwsim run` for a spotter: a line for each detection, as soon as it is made."""

from __future__ import annotations

import sys
from pathlib import Path

import hwsim
from hwsim import progress
from hwsim.design import Design
from hwsim.files import write_whole
from hwsim.io.outputs import check_output
from hwsim.models.spotter import Spotter, checked_threshold
from hwsim.spotting.tracks import LOWEST_THRESHOLD, Detection, curve, track_beside

_PLOT = Path("hwsim-run", "finds.png")


def print_detections(
    design: Design, model: Spotter, data: Path, backend: str, threshold: float | None, output: Path | None
) -> None:
    """With a track beside the recording, also count the finds and plot them, on standard error."""
    piped = str(data) == "-"
    if output:
        check_output(output, "a track of detections", data=data)
    threshold = model.threshold if threshold is None else checked_threshold(threshold)
    track = None if piped else track_beside(data, model.words, model.rate)
    # The threshold only masks peaks, so one run at a low one tells what every higher one would detect.
    lowest = min(threshold, LOWEST_THRESHOLD) if track else threshold
    peaks: list[Detection] = []
    try:
        for peak in hwsim.listen(design, sys.stdin.buffer if piped else data, backend, threshold=lowest):
            if peak.confidence > threshold:
                print(peak, flush=True)
            if track or output:
                peaks.append(peak)
    except KeyboardInterrupt:  # the usual end of a microphone's stream
        if not piped:
            raise
    heard = [peak for peak in peaks if peak.confidence > threshold]
    if output:
        write_whole(output, "".join(f"{detection}\n" for detection in heard))
    if track:
        progress.note(f"At the threshold {threshold:g} it {track.tally(heard)} ({backend}, simulated).")
    if track and track.keywords:
        from hwsim.report.spotting import plot_finds

        plot_finds(_PLOT, curve([track], [peaks], threshold), f"{data.name} ({backend}, simulated)")
        progress.note(f"Plotted {_PLOT}")
