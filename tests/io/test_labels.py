import pytest

from hwsim.errors import InputError
from hwsim.io import load_data, load_training_data, save_models
from hwsim.models import HMM, Columns, Discrete
from hwsim.sources import data_for, load
from tests.command_line import hwsim


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("0 1 1\n")
    return root


@pytest.mark.parametrize(("layout", "level"), [("{word}/{who}/1.txt", 1), ("{who}/{word}/1.txt", 2)])
def test_nested_folders_are_labelled_by_choice_or_by_the_models_names(tmp_path, layout, level):
    folder_of(
        tmp_path, *(layout.format(word=word, who=who) for word in ("no", "yes") for who in ("al", "bo"))
    )
    with pytest.raises(InputError, match=rf"folders within folders.*folder{level} \(no, yes\)"):
        load_training_data(tmp_path, "discrete")
    chosen = load_training_data(tmp_path, "discrete", columns=Columns(label=f"folder{level}"))
    words = tuple(name.split("/")[level - 1] for name in chosen.names)
    assert chosen.labels == words and set(words) == {"no", "yes"}
    assert load_data(tmp_path, model_names=["YES", "NO"]).labels == tuple(map(str.upper, words))
    assert len(load_data(tmp_path, model_names=()).lengths) == 4
    with pytest.raises(InputError, match="it has no folder3"):
        load_training_data(tmp_path, "discrete", columns=Columns(label="folder3"))


@pytest.mark.parametrize("layout", ["{}/takes/1.txt", "corpus/{}/1.txt", "{0}/{0}/1.txt"])
def test_the_only_level_that_varies_gives_the_labels(tmp_path, layout):
    assert load_data(folder_of(tmp_path, *map(layout.format, ["no", "yes"]))).labels == ("no", "yes")


def test_case_tells_only_single_letters_apart(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("label,symbol\nI,0\ni,1\nYes,0\nyes,1\nE\u0301te\u0301,0\n", "utf-8")
    assert load_data(path, model_names=["i", "yes", "été"]).labels == ("I", "i", "yes", "yes", "été")
    with pytest.raises(InputError, match="'Yes' and 'yes' could be one class or two"):
        load_training_data(path, "discrete")


def test_every_sequence_is_scored_or_accounted_for(tmp_path):
    models = [HMM(name, [1], [[1]], Discrete([[p, 1 - p]])) for name, p in [("no", 0.9), ("yes", 0.1)]]
    source, path = save_models(models, tmp_path / "m.json"), tmp_path / "t.csv"
    path.write_text("label,symbol\nYes,1\nno,0\nYES,0\nmaybe,1\n")
    run = hwsim("run", source, path)
    assert "2 of 3" in run.out and "1 of 4 sequences" in run.err and "'maybe'" in run.err


def test_models_remember_the_level_for_when_speakers_are_numbered_like_words(tmp_path):
    nested = folder_of(tmp_path / "nested", "1/1/a.txt", "1/2/a.txt", "2/1/a.txt", "2/2/a.txt")
    source = tmp_path / "m.json"
    hwsim("train", nested, "--kind", "discrete", "--states", "1", "--label", "folder2", "-o", source)
    assert data_for(load(source), nested).labels == ("1", "2", "1", "2")
    assert data_for(load(source), folder_of(tmp_path / "flat", "1/a.txt", "2/a.txt")).labels == ("1", "2")


def test_the_remedy_for_a_near_heading_is_not_the_one_already_taken(tmp_path):
    path, columns = tmp_path / "t.csv", Columns(("a", "b"))
    path.write_text("seq_id,a,b\n1,2,3\n")
    with pytest.raises(InputError, match=r"head it `sequence`.*any other heading"):
        load_data(path, columns=columns)
    path.write_text("take,a,b\n1,2,3\n")
    assert load_data(path, columns=columns).X.tolist() == [[2, 3]]
