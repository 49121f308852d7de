import re
import struct

import numpy as np
import pytest
import soundfile

from hwsim.errors import InputError
from hwsim.io import load_data, load_training_data
from hwsim.models import Columns, train
from hwsim.speech import Cepstra, synthetic

NAMES = ["walk", "shop", "clean"]


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2\n2 0\n",
        "\ufeff0 1 2\r\n\r\n2 0",
        "0,1,2,\r2, 0,,\r",
        "0;1;2\n;;\n2\t0\n",
        "# savetxt's header\n0.000000e+00 1.0 2.\n2 0\n",
        "Recorded on 3 May\n\n[0 1 2]\n[2, 0]\n",
        'walk SHOP "clean"\nClean 0\n',
    ],
)
def test_symbol_files(saved, text):
    data = load_data(saved("s.TXT", text), symbols=NAMES)
    assert (data.X.tolist(), data.lengths.tolist(), data.labels) == ([[0], [1], [2], [2], [0]], [3, 2], None)
    assert data.X.dtype == np.int64 and len(data.names) == 2


def test_names_that_are_numerals_win_over_numbers(saved):
    assert load_data(saved("die.txt", "1 6.0 3"), symbols="123456").X.ravel().tolist() == [0, 5, 2]
    with pytest.raises(InputError, match="'0' is not one of the symbols 1, 2"):
        load_data(saved("die.txt", "0 1"), symbols="123456")


@pytest.mark.parametrize(
    "text",
    [
        "sequence,label,f1,f2\n1,7,0.5,-1\n1,7,1500.25,2\n2,no,3,4\n",
        "\ufeffsep=;\r\nRun 3;;;\r\n;;;\r\nSequence; LABEL ;F1;F2\r\n1,0;7,0;0,5;-1\r\n1;7;1500,25;2\r\n\r\n2;no;3;4",
        ',f1,f2,"label",sequence\n0,"0,5",-1,7.0,a\n1,"1500,25",2,,a\n2,3,4,no,b\n',
        "label\tframe\tf1\tf2\tnotes\t\n7\t0\t.5\t-1\tfine\t\n7\t1\t1.50025e3\t2\t\t\nno\t0\t3\t4\t\t\n",
    ],
)
def test_labelled_tables(saved, text):
    data = load_data(saved("t.csv", text))
    assert data.X.tolist() == [[0.5, -1], [1500.25, 2], [3, 4]]
    assert (data.lengths.tolist(), data.labels) == ([2, 1], ("7", "no"))


@pytest.mark.parametrize("top", ["", "a,b\n", "# a,b\n", "0,1\n", "Results,\n", "Results of 3 May\nx,y\n"])
def test_whatever_stands_above_a_table_is_no_frame(saved, top):
    assert load_data(saved("t.csv", top + "0.5,1\n2,3.5\n")).X.tolist() == [[0.5, 1], [2, 3.5]]


@pytest.mark.parametrize(
    "text", ["0\n2\n", "symbol\n0.0\n2.0", ",0\n0,0\n1,2\n", "Activity\nwalk\nCLEAN\n", "walk\nclean"]
)
def test_a_table_of_symbols(saved, text):
    data = load_data(saved("t.csv", text), symbols=NAMES)
    assert (data.X.tolist(), data.X.dtype, data.lengths.tolist()) == ([[0], [2]], np.int64, [2])


@pytest.mark.parametrize(
    "text",
    [
        "Word,Time,pitch\nx,0.5,2\n",
        "A title\npitch,speaker,TIME,word\n2,ann,0.5,x\n",
        "label,0,1\nx,0.5,2\n",
    ],
)
def test_a_models_columns_are_found_by_heading_or_else_by_place(saved, text):
    data = load_data(saved("t.csv", text), columns=Columns(("time", "Pitch"), "word"))
    assert (data.X.tolist(), data.labels) == ([[0.5, 2]], ("x",))


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("a,c\n1,2\n", "no column headed 'b', only a, c"),
        ("b_db,a_hz\n1,2\n", "only b_db, a_hz; head the features a, b"),
        ("a,b,a\n1,2,3\n", "two columns are headed 'a'"),
    ],
)
def test_a_table_without_all_of_the_columns_is_refused(saved, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load_data(saved("t.csv", text), columns=Columns(("a", "b")))


def test_the_tables_of_a_folder_are_lined_up_by_heading(saved):
    saved("a.csv", "x,y\n0.5,1\n")
    assert load_data(saved("b.csv", "y,x\n3,2.5\n").parent).X.tolist() == [[0.5, 1], [2.5, 3]]


def test_a_table_with_inputs(saved):
    assert load_data(saved("t.csv", "input,symbol\n1,0\n0,2\n")).U.tolist() == [1, 0]


@pytest.mark.parametrize(
    "name, text, complaint",
    [
        ("s.txt", "0 1\n2 3", "line 2: 3 is not a symbol; symbols are whole numbers from 0 to 2"),
        ("s.txt", "-1 0", "line 1: -1 is not a symbol"),
        ("s.txt", "0 1.5", "line 1: 1.5 is not a symbol"),
        ("s.txt", "O 1 2\n0 1", "line 1: 'O' is not a number"),
        ("s.txt", "nan 1\n0 1", "line 1: nan is not a symbol"),
        ("s.txt", "0,0 1,0", "line 1: it has both commas and other separators"),
        ("s.txt", "0,,1", "line 1: a symbol is missing"),
        ("s.txt", "0\n1\n2\n", "each line has one symbol, which could mean one sequence or 3"),
        ("s.txt", "\n", "it holds no symbols"),
        ("t.csv", "a,b\n", "column 1: line 1 has 'a'"),
        ("t.csv", "label,b\n", "it holds no frames"),
        ("t.csv", "symbol\n3\n", "X has 3 in row 0"),
        ("t.csv", "a,b\n1,2\n3\n", "column 2 (b): line 3 is empty"),
        ("t.csv", "a,b\n1,2\n3,#N/A\n", "column 2 (b): line 3 has '#N/A'"),
        ("t.csv", "a;b\n0,5;1.500\n", "line 2 has '0,5' and line 2 has '1.500'"),
        ("t.csv", 'a,b\n1,"1,500"\n', "column 2 (b): line 2 has '1,500', whose comma could mark thousands"),
        ("t.csv", "label,a\nx,1\nx,1,5\nx,2\n", "line 3 has a value in column 3, which has no heading"),
        ("t.csv", "sequence,a\n1,0\n2,0\n1,0\n", "line 4 returns to sequence 1"),
        ("t.csv", "sequence,a\n1,0\n1,0\n?,0\n2,0\n", "line 4 has '?', which is no sequence"),
        ("t.csv", "sequence,a\nx,0\n#REF!,0\n#REF!,0\n", "line 3 has '#REF!', which is no sequence"),
        ("t.csv", "label,a\nx,0\nNaN,0\n", "line 3 has 'NaN', which is no label"),
        ("t.csv", "Seq ID,a\n1,0\n2,0\n", "a column is headed 'seq id'; head it `sequence`"),
        ("t.csv", "class,a\n1,0\n2,0\n", "a column is headed 'class'; head it `label`"),
        ("s.txt", "0 1 0\n1 0 0\n", "each line could be a sequence or a one-hot row"),
        ("t.csv", "sequence,label,a\n1,x,0\n1,y,0\n", "sequence 1, from line 2, has the labels ['x', 'y']"),
    ],
)
def test_faults_in_text_are_named(saved, name, text, complaint):
    with pytest.raises(InputError, match=re.escape(f"{name}: {complaint}")):
        load_data(saved(name, text), symbols=3)


def test_utf16_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "s.txt").write_text("0 1", encoding="utf-16")
    with pytest.raises(InputError, match="save the file as UTF-8"):
        load_data(tmp_path / "s.txt")


def test_npz(tmp_path):
    np.savez(
        tmp_path / "d.npz",
        X=[2.0, 0, 1],
        lengths=[[1.0], [2.0]],
        labels=[7.0, 3],
        U=np.uint8([[1], [0], [1]]),
    )
    data = load_data(tmp_path / "d.npz")
    assert (data.X.tolist(), data.X.dtype, data.U.tolist()) == ([[2], [0], [1]], np.int64, [1, 0, 1])
    assert (data.lengths.tolist(), data.labels) == ([1, 2], ("7", "3"))
    np.savez(tmp_path / "d.npz", x=["clean", "walk"], labels=[b"a"])
    data = load_data(tmp_path / "d.npz", symbols=NAMES)
    assert (data.X.tolist(), data.labels) == ([[2], [0]], ("a",))


@pytest.mark.parametrize(
    "arrays, complaint",
    [
        ({"frames": [1]}, "it has no array named X; it holds frames"),
        ({"X": np.ones((2, 2, 2))}, "X has shape [2, 2, 2]"),
        ({"X": [[1, 2], [3, np.inf]]}, "X row 1 has inf"),
        ({"X": [1, 2], "lengths": [2, 0]}, "sequence 1 is empty"),
        ({"X": [1, 2], "lengths": [3, -1]}, "lengths has -1"),
        ({"X": [1, 2], "length": [1, 1]}, "it has an array named length; name it lengths"),
        ({"X": [1, 2], "labels": [0, 1]}, "it has 2 labels for 1 sequences"),
        ({"X": [1, 2], "U": [0]}, "U has shape [1]"),
        ({"X": np.array([[1], [1, 2]], dtype=object)}, "X holds pickled Python objects"),
    ],
)
def test_faults_in_arrays_are_named(tmp_path, arrays, complaint):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=re.escape(f"d.npz: {complaint}")):
        load_data(tmp_path / "d.npz")


def test_a_folder_of_recordings(tmp_path):
    (tmp_path / "yes").mkdir()
    for index, name in enumerate(["yes/no_1.flac", "b_x_1.WAV", "a.wav"]):
        soundfile.write(tmp_path / name, 0.5 * synthetic.vowel("ah", 1000 + 800 * index), 8000)
    for clutter in "._a.wav", "README.txt":
        (tmp_path / clutter).write_text("not audio")
    data = load_data(tmp_path, Cepstra())
    assert (data.labels, data.lengths.tolist(), data.X.shape[1]) == (("a", "b", "yes"), [31, 21, 11], 26)
    assert data.names == ("a.wav", "b_x_1.WAV", "yes/no_1.flac")
    assert load_data(tmp_path / "b_x_1.WAV", Cepstra()).labels == ("b",)
    with pytest.raises(InputError, match="the models have no frontend"):
        load_data(tmp_path)
    waveform = load_training_data(tmp_path, "srn", symbols=3)
    assert waveform.frontend.levels == 3 and waveform.lengths.tolist() == [2600, 1800, 1000]
    coded = load_training_data(tmp_path, "discrete", symbols=5)
    assert coded.frontend.codebook.shape == (5, 26)
    np.testing.assert_array_equal(load_data(tmp_path, coded.frontend).X, coded.X)


def test_training_takes_names_and_labels_from_a_folder_of_text(saved):
    saved("calm_1.txt", "sun sun rain\nsun fog\n")
    data = load_training_data(saved("wet.txt", "rain fog").parent, "discrete")
    assert data.X.ravel().tolist() == [0, 0, 1, 0, 2, 1, 2]
    assert data.labels == ("calm", "calm", "wet") and data.names[1] == "calm_1.txt, line 2"
    models = train(data.X, data.lengths, data.labels, states=1, symbol_names=data.symbol_names)
    assert models.symbol_names == ("sun", "rain", "fog")
    with pytest.raises(InputError, match="'weather' could be a heading or a symbol"):
        load_training_data(saved("t.csv", "weather\nsun\nsun"), "discrete")


def test_a_folder_of_htk_features_holds_one_parameter_kind(tmp_path):
    def save(name, code):
        (tmp_path / name).write_bytes(struct.pack(">IIHH2f", 1, 100_000, 8, code, 0.5, 1.5))

    save("a.mfc", 6 + 0o100)
    assert load_training_data(tmp_path, "gaussian").parameter_kind == "MFCC_E"
    save("b.mfc", 6 + 0o20000)
    with pytest.raises(InputError, match=r"b\.mfc: .*MFCC_0, but MFCC_E"):
        load_data(tmp_path)
    with pytest.raises(InputError, match=r"a\.mfc: .*MFCC_E, but MFCC_0"):
        load_data(tmp_path, parameter_kind="MFCC_0")


def test_ready_made_features_get_a_codebook(saved):
    data = load_training_data(saved("t.csv", "0,0.5\n0,1.5\n9,9.5\n9,8.5\n"), "discrete", symbols=2)
    assert sorted(data.frontend.codebook.tolist()) == [[0, 1], [9, 9]]
