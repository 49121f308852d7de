"""A spotter from its samples to its detections, in every digital back end."""

import io
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import hwsim
from hwsim.errors import InputError
from hwsim.networks.filterbank import filterbank
from hwsim.networks.spotter import decoder
from hwsim.spotting.tracks import Detection, Track, track_beside
from tests.command_line import hwsim as command
from tests.command_line import refused
from tests.spotters import RATE, whistled, whistles

SAID = ["rising", "falling", "falling"]
SOUND, KEYWORDS = whistled(SAID)
DESIGN = hwsim.design_for(whistles())


def words(*given, **options):
    return [detection.word for detection in hwsim.listen(DESIGN, *given, **options)]


class Trickle(io.BytesIO):
    def read1(self, size):
        return self.read(1001)  # not even whole samples


@pytest.mark.parametrize("level", [0.7, 0.03, 0.003])
def test_each_word_is_detected_once_and_soon_at_any_level(level):
    tally = Track(KEYWORDS, RATE).tally(hwsim.listen(DESIGN, whistled(SAID, level)[0], "fixed"))
    assert tally.found.all() and not tally.false_alarms


def test_silence_and_hiss_are_no_word():
    assert words(np.zeros(5 * RATE), "fixed") == words(whistled([], pause=5)[0], "fixed") == []


def test_a_stream_gives_what_its_file_gives_however_it_is_cut(tmp_path):
    soundfile.write(tmp_path / "a.wav", SOUND, RATE)
    expected = list(hwsim.listen(DESIGN, tmp_path / "a.wav", "fixed"))
    assert [detection.word for detection in expected] == SAID
    for content in (tmp_path / "a.wav").read_bytes(), (SOUND * 2**15).astype("<i2").tobytes():
        assert list(hwsim.listen(DESIGN, Trickle(content), "fixed")) == expected


def test_a_detection_comes_before_the_rest_is_read():
    stream = Trickle((SOUND * 2**15).astype("<i2").tobytes())
    first = next(hwsim.listen(DESIGN, stream))
    assert stream.tell() <= 2 * first.end * RATE + 1005


def test_a_threshold_only_masks_peaks():
    peaks = list(hwsim.listen(DESIGN, SOUND, threshold=-4))
    assert len(peaks) > len(SAID)
    for threshold in 0, 5.5, 15:
        assert list(hwsim.listen(DESIGN, SOUND, threshold=threshold)) == [
            p for p in peaks if p.confidence > threshold
        ]


@pytest.mark.parametrize("backend", ["float", "fixed"])
def test_a_peak_above_the_threshold_is_detected_unless_one_just_was(backend):
    model = replace(whistles(), last=np.zeros((4, 1, 2)), last_bias=np.zeros((1, 2)), threshold=1.125)
    scores = np.full((70, 2), -8.0)  # with one state, a lone local score is the word's
    scores[[3, 6, 22, 41, 58], [0, 1, 0, 1, 0]] = 1.125, 2, 7, 1.5, 3
    found = hwsim.run(decoder(model), scores, backend=backend)
    rows = np.flatnonzero(found["detected"])
    assert rows.tolist() == [7, 42, 59]
    assert found["word"][rows].tolist() == [1, 1, 0] and found["confidence"][rows].tolist() == [2, 1.5, 3]


def test_only_a_keywords_first_detection_in_time_answers_it():
    track = Track([(1, 2, "a"), (4, 5, "b"), (7, 8, "a")], RATE)
    heard = [(0.5, "a"), (2.4, "a"), (2.45, "a"), (4.5, "a"), (4.6, "b"), (8.6, "a")]
    tally = track.tally(Detection(*pair) for pair in heard)
    assert tally.found.tolist() == [True, False, False] and tally.false_alarms == 4


def test_a_track_is_read_as_audacity_saves_it(tmp_path):
    (tmp_path / "a.txt").write_bytes(
        b"\xef\xbb\xbf3,5\t4\tStop\r\n\\\t100.0\t900.0\r\n1\t2\tgo\r\n5\t5\t\r\n"
    )
    assert track_beside(tmp_path / "a.wav", ["go", "stop"], RATE).keywords == [(1, 2, "go"), (3.5, 4, "stop")]
    (tmp_path / "a.txt").write_text("go\n")
    with pytest.raises(InputError, match="line 1 is not a label"):
        track_beside(tmp_path / "a.wav", ["go"], RATE)


def test_run_writes_a_track_and_spares_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hwsim.save(whistles(), "m.json")
    soundfile.write("a.flac", np.column_stack([SOUND, SOUND]).repeat(2, axis=0), 2 * RATE)
    (tmp_path / "a.txt").write_text("".join(f"{a:.6f}\t{b:.6f}\t{word}\n" for a, b, word in KEYWORDS))
    for _ in range(2):
        command("run", "m.json", "a.flac", "-o", "found.txt")
    assert [line.split("\t")[2] for line in (tmp_path / "found.txt").read_text().splitlines()] == SAID
    assert (tmp_path / "hwsim-run" / "finds.png").is_file()
    assert "will not replace" in refused("run", "m.json", "a.flac", "-o", "a.txt")
    assert "threshold is 99" in refused("run", "m.json", "a.flac", "--threshold", 99)


def test_check_compares_detections_and_sees_a_lost_one():
    labels = [Track(KEYWORDS, RATE)]
    verdict = hwsim.check(DESIGN, SOUND, labels=labels, backends="fixed").backends["fixed"].decisions
    assert verdict.passed and verdict.count == 3 and verdict.accuracy.false_alarms == (0, 0)
    deaf = hwsim.Design(DESIGN.net, {**DESIGN.datapath.formats, "local": hwsim.Format(3, -4, True)})
    result = hwsim.check(deaf, SOUND, labels=labels, backends="fixed")
    verdict = result.backends["fixed"].decisions
    assert not result.passed and not verdict.passed and verdict.changes[0].found == "nothing"


def test_the_verilog_emits_a_beat_only_for_a_detection(tmp_path):
    hwsim.export(DESIGN, tmp_path, SOUND)
    assert [line[0] for line in (tmp_path / "expected.hex").read_text().splitlines()] == ["0", "1"]
    hwsim.export(DESIGN, tmp_path, SOUND[:260])
    subprocess.run(["iverilog", "-g2012", "-o", "tb", "top.v", "top_tb.v"], cwd=tmp_path, check=True)
    assert "PASS" in subprocess.run(["vvp", "tb"], cwd=tmp_path, capture_output=True, text=True).stdout


def test_an_export_gives_the_code_of_its_threshold(tmp_path):
    hwsim.export(hwsim.design_for(replace(whistles(), threshold=1.375)), tmp_path)
    assert "drive the code 11." in (tmp_path / "top.v").read_text()  # in eighths of a nat
    (tmp_path / "host.c").write_text('#include "top.h"\nint main(void) { return top_default_threshold; }\n')
    subprocess.run(["c++", "-Wall", "-Werror", "-x", "c++", "host.c"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 11


def test_tuning_saves_bits_and_keeps_the_ports_and_the_detections():
    sound, keywords = whistled(SAID * 14, 0.02)
    tuning = hwsim.tune(DESIGN, sound, labels=[Track(keywords, RATE)])
    before, after = DESIGN.datapath.formats, tuning.design.datapath.formats
    assert tuning.confirmation.passed and after["line0"].bits < before["line0"].bits
    assert (str(after["samples"]), str(after["threshold"])) == ("s1.15", "s5.3")
    assert [d.word for d in hwsim.listen(tuning.design, whistled(SAID, 0.7)[0], "fixed")] == SAID


def test_default_formats_follow_float_into_digital_silence():
    sound = np.append(np.random.default_rng(0).normal(0, 0.03, 8000), np.zeros(8000))
    assert hwsim.check(filterbank(16_000), np.round(sound * 2**15) / 2**15, backends="fixed").passed
