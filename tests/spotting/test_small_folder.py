import soundfile

import hwsim
from hwsim.netlist import bind
from hwsim.tuning.detectors import in_scenes
from tests.spotters import HERTZ, RATE, whistled, whistles


def test_the_smallest_folder_that_trains_gives_enough_sound_to_tune_on(tmp_path):
    for word in HERTZ:
        (tmp_path / word).mkdir()
        for take in range(5):
            soundfile.write(tmp_path / word / f"{take}.wav", whistled([word], pause=0.3, seed=take)[0], RATE)
    design = hwsim.design_for(whistles())
    scenes = in_scenes(design.net, bind(design.net, hwsim.data_for(design, tmp_path)))
    assert {word for track in scenes.labels for *_, word in track.keywords} == set(HERTZ)
