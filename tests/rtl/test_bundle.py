"""A bundle inside a larger system: beside another, with other memories, under a host in C, and under cocotb."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.models import ModelSet
from hwsim.netlist import Builder
from tests.hand_wired import dense_hmm, symbols, word_models
from tests.random_formats import random_design
from tests.random_nets import random_net
from tests.rtl.test_export import assert_passes, shell

LABELS = ['a "b"\\', "zwölf??/\n1", "*/ '''"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two exports: `words`, folded and reloadable, and `wave`."""
    folder = tmp_path_factory.mktemp("system")
    models = ModelSet(tuple(replace(m, name=n) for m, n in zip(word_models(), LABELS, strict=True)))
    hwsim.export(models, folder / "words", *symbols(5, [4, 1, 3]), fold=True, reloadable=True, name="words")
    hwsim.export(dense_hmm(), folder / "wave", *symbols(3, [4, 2]), fold=True, name="wave")
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_too_little_address_space_is_named_with_a_limit_that_works(tmp_path):
    hwsim.save(dense_hmm(), tmp_path / "model.json")
    export = f"HWSIM_CACHE=cache '{sys.executable}' -m hwsim export model.json -o out"
    run = shell(f"ulimit -v {4 << 20} && {export}", tmp_path)
    assert run.returncode == 2 and not (tmp_path / "out").exists()
    advised = int(re.search(r"`ulimit -v` to (\d+) GB", run.stderr)[1])
    run = shell(f"ulimit -v {advised << 20} && {export}", tmp_path)
    assert run.returncode == 0, run.stderr


def test_two_exports_link_and_both_work_in_one_simulation(folder):
    for name in ("words", "wave"):
        modules = re.findall(r"^module (\w+)", (folder / name / f"{name}.v").read_text(), re.MULTILINE)
        assert name in modules and all(re.fullmatch(f"{name}(_.*)?", module) for module in modules)
        bench = (folder / name / f"{name}_tb.v").read_text()
        (folder / f"{name}_tb.v").write_text(bench.replace('= "."', f'= "{name}"').replace("$finish;", ""))
    run = shell("iverilog -g2012 -o tb words/words.v wave/wave.v words_tb.v wave_tb.v && vvp tb", folder)
    assert run.returncode == 0 and run.stdout.split() == ["PASS", "PASS"], run.stdout + run.stderr


def test_memories_that_start_unknown_can_take_the_place_of_the_units_own(folder):
    text = (folder / "words/words.v").read_text()
    writable = re.findall(r"^module (\w+) \(\n  input clk,\n  input write_enable", text, re.MULTILINE)
    assert any(name.startswith("words_u_emission__") for name in writable)
    for name in writable:
        text = re.sub(rf"(module {name} \(.*?)initial begin.*?end\n", r"\1", text, count=1, flags=re.DOTALL)
    (folder / "macros.v").write_text(text)
    assert_passes(shell("iverilog -g2012 -o tb2 macros.v words/words_tb.v && vvp tb2 +vectors=words", folder))


@pytest.mark.parametrize("seed", range(3))
def test_verilator_has_no_warning(folder, seed, tmp_path):
    hwsim.export(random_design(random_net(seed), seed, fold=[False, True, 3][seed]), tmp_path)
    for file in (tmp_path / "top.v", *([folder / "words/words.v"] * (seed == 0))):
        run = shell(f"verilator --lint-only -Wall {file}", tmp_path)
        assert (run.returncode, run.stderr) == (0, "")
        assert re.findall(r"lint_off (\w+)", file.read_text()) == ["WIDTH", "DECLFILENAME"]


def test_the_cocotb_example_passes_and_can_fail(folder):
    command = f"env -u PYTEST_CURRENT_TEST {sys.executable} words/words_cocotb.py"
    run = shell(command, folder)
    assert run.returncode == 0 and "PASS=1 FAIL=0" in run.stdout, run.stdout[-2000:] + run.stderr[-2000:]
    assert run.stdout.count("ends as") == 3
    expected = folder / "words/expected.hex"
    right = expected.read_text()
    expected.write_text(right.replace("1 00", "1 03", 1))
    run = shell(command, folder)
    expected.write_text(right)
    assert run.returncode == 1 and "sequence 0 differs" in run.stdout


def run_c(folder, body, *headers, compiler="gcc -std=c99"):
    includes = "".join(f'#include "{header}"\n' for header in ("stdio.h", *headers))
    (folder / "host.c").write_text(f"{includes}int main(void) {{\n{body}\nreturn 0; }}\n")
    run = shell(
        f"{compiler} -Wall -Wextra -Wconversion -pedantic -Werror host.c -o host -lm && ./host", folder
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++"])
def test_two_c_headers_compile_together_and_labels_stay_text(folder, compiler):
    body = 'for (int i = 0; i < WORDS_LABEL_COUNT; i++) printf("%s|", words_labels[i]);'
    assert run_c(folder, body, "words/words.h", "wave/wave.h", compiler=compiler).split("|")[:-1] == LABELS


def test_the_c_header_packs_and_unpacks_as_the_bench_does(tmp_path):
    b = Builder()
    x = b.input("x", 3, low=-40, high=40)
    net = b.build({"the y": b.sum("y", x, [[1, 0, 0], [0, 300, -7]])})
    design = hwsim.Design(net, {"x": Format(10, 3, True), "y": Format(19, 3, True)})
    X = np.array([[-0.0625, 0.0625, 39.99], [-40, -33.3, 0.1875], [1 / 3, 40, -0.1875]])
    hwsim.export(design, tmp_path, X, check=False)
    lines = []
    for row, line in zip(X.tolist(), (tmp_path / "expected.hex").read_text().splitlines(), strict=True):
        answer = ", ".join(map(str, bytes.fromhex(line.split()[1])[::-1]))
        lines.append(f"""{{
          const double x[] = {{{", ".join(map(repr, row))}}};
          uint8_t in[TOP_IN_BYTES], out[TOP_OUT_BYTES] = {{{answer}}};
          for (int i = 0; i < top_in_x.count; i++) top_put(in, &top_in_x, i, top_encode(&top_in_x, x[i]));
          for (int i = TOP_IN_BYTES; i--;) printf("%02x", in[i]);
          for (int i = 0; i < 2; i++) printf(" %.17g", top_decode(&top_out_the_y, top_get(out, &top_out_the_y, i)));
          puts(""); }}""")
    rows = [line.split() for line in run_c(tmp_path, "\n".join(lines), "top.h").splitlines()]
    assert [row[0] for row in rows] == (tmp_path / "inputs.hex").read_text().split()[1::2]
    assert (
        np.array([row[1:] for row in rows], float) == hwsim.run(design, X, backend="fixed")["the y"]
    ).all()


@pytest.mark.parametrize(
    ("name", "cause"), [("../up", "a letter"), ("2x", "a letter"), ("", "a letter"), ("logic", "keyword")]
)
def test_a_name_that_cannot_be_a_module_is_refused(name, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        hwsim.export(dense_hmm(), tmp_path / "out", name=name)
    assert not (tmp_path / "out").exists()
