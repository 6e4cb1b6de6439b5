"""Which files an objective is found to need."""

import shlex
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt.job import inputs, mentions
from distopt.job.dependencies import of_objective, of_reference
from distopt.store import Manifest

# Beside every job below. Only those that a case expects may be found.
LYING_ABOUT = [
    *("in.dat", "out.dat", "p.json", "notes.md", "my mesh.msh", "POSCAR", "other.py", "best.csv"),
    *("data/a.eam", "data/b.eam", "data/deep/c.txt", "lib/table.txt", "../common/shared.dat"),
    *("results/files/1/out.dat", "env/pyvenv.cfg", "env/bin/python"),
]
DATA = "data/a.eam data/b.eam data/deep/c.txt"


@pytest.fixture
def found(tmp_path):
    folder = tmp_path / "job"

    def found(files, objective=None, command=(), **keys):
        everything = dict.fromkeys(LYING_ABOUT, "") | files
        everything["results/manifest.json"] = Manifest().to_bytes().decode()
        folder.mkdir(exist_ok=True)
        for name, text in everything.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return set(of_objective(folder, objective, command, **keys))

    return found


@pytest.mark.parametrize(
    "start",
    [
        {"objective": "obj.py:f"},
        {"objective": "obj:f"},
        {"command": ["python", "obj.py"]},
        {"command": ["mpirun", "-n", "2", "python", "-m", "obj"]},
        {"command": ["python", "-c", "import obj; obj.f()"]},
        {"command": ["sh", "-c", "python -m obj < /dev/stdin"]},
    ],
)
def test_imports_are_followed_through_packages(found, start):
    needed = {
        "obj.py": "import json, numpy\ndef f():\n    import model",
        "model.py": "from pkg.sub import core\nimport obj, fast, spaces.metal",
        "fast.cpython-311-x86_64-linux-gnu.so": "\0",
        "spaces/metal.py": "import importlib\nimportlib.import_module(f'laws.{name}')",
        "laws/hooke.py": "import sys, pathlib\n"
        "sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / 'common'))\n"
        "import units",
        "../common/units.py": "this is not Python",
        "pkg/__init__.py": "from . import base",
        "pkg/base.py": "",
        "pkg/util.py": "",
        "pkg/sub/__init__.py": "",
        "pkg/sub/core.py": "from ..util import tool",
    }
    assert found(needed | {"pkg/unused.py": ""}, **start) == set(needed)


def test_a_package_is_run_by_its_main_and_a_script_imports_from_its_own_folder(found):
    needed = {"sim/__init__.py": "", "sim/__main__.py": "from .a import b", "sim/a.py": ""}
    assert found(needed, command=["python", "-m", "sim"]) == set(needed)
    needed = {
        "bin/go": "#!/usr/bin/env python\nimport near, far",
        "bin/near.py": "",
        "x/far.py": "",
    }
    assert found(needed, command=["bin/go"], env={"PYTHONPATH": "x"}) == set(needed)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("solver --config=p.json 'my mesh.msh'", "p.json 'my mesh.msh'"),
        ("./POSCAR data/../in.dat", "./POSCAR data/../in.dat"),
        ("solver -fp.json mesh=in.dat", "p.json in.dat"),
        ("solver in.dat -o out.dat --log-file=notes.md", "in.dat"),
        ("solver --inputs in.dat,p.json", "in.dat p.json"),
        ("solver -case data . .. results /etc/passwd", DATA),
        ("env/bin/python ../common/shared.dat", "../common/shared.dat"),
        ("sh -c 'solver < in.dat > out.dat && cat out.dat'", "in.dat"),
    ],
)
def test_a_commands_arguments(found, command, expected):
    assert found({}, command=shlex.split(command)) == set(shlex.split(expected))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("np.loadtxt('in.dat'); read('POSCAR'); d['notes.md']", "in.dat POSCAR"),
        ("float(open('in.dat').read()) / 2 + len(open('p.json').read())", "in.dat p.json"),
        ("x = [float(open('in.dat').read()), f'{load(\"p.json\")} K']", "in.dat p.json"),
        ("(Path(__file__).parent / 'table.txt').read_text()", "lib/table.txt"),
        ("H = os.path.dirname(__file__)\nopen(os.path.join(H, '..', 'in.dat'))", "in.dat"),
        ("open(self.root / 'table.txt')", "lib/table.txt"),
        ("open(f'data/{element}.eam')", "data/a.eam data/b.eam"),
        ("Path('data').glob('*.eam')", "data/a.eam data/b.eam"),
        ("shutil.copytree('data', tmp)", DATA),
        ("os.environ.get('CONFIG', 'p.json')", "p.json"),
        ("subprocess.run(['solver', '-i', 'in.dat', '-o', 'out.dat']); open('out.dat')", "in.dat"),
        ("os.system(f'solver -t {t} <in.dat >out.dat'); open('out.dat')", "in.dat"),
        ("Path('deck').write_text(f'read_data in.dat\\nrun {n}')", "in.dat"),
        # Edited in place, so needed.
        ("text = open('in.dat').read(); open('in.dat', 'w').write(text)", "in.dat"),
        ("open('in.dat', 'a').write(more); load('in.dat')", "in.dat"),
        ("shutil.copy('in.dat', os.path.join(tmp, 'in.dat'))", "in.dat"),
        # Written, or not a name at all.
        ("open('out.dat', mode='w'); np.loadtxt('out.dat')", ""),
        ("def f():\n    with open(CALLS, 'a'): pass\nCALLS = 'out.dat'", ""),
        ("p = Path('out.dat'); p.write_text('1'); p.read_text()", ""),
        ("np.savetxt('out.dat', x); frame.to_csv('best.csv'); pd.read_csv('best.csv')", ""),
        ("parser.add_argument('--output', default='out.dat'); BFGS(a, logfile='notes.md')", ""),
        ("open(os.path.join(os.environ['STATE'], 'in.dat')); open('/tmp/' + 'p.json')", ""),
        ("open(f'{state}/out.dat').read(); open(f'{state}/out.dat', 'w')", ""),
        ("'''See notes.md'''\nprint('see notes.md'); kind = 'data'; open(f'{name}.csv')", ""),
        ("os.listdir('results'); glob('**/out.dat'); open('results/manifest.json')", "out.dat"),
    ],
)
def test_what_python_code_names(found, code, expected):
    assert found({"lib/obj.py": code}, "lib/obj.py:f") == {"lib/obj.py", *expected.split()}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("solver <in.dat >out.dat # see notes.md\ntail -1 out.dat", "in.dat"),
        ('D=$(dirname "$0")\ncat "$D"/table.txt "$D/../in.dat"', "lib/table.txt in.dat"),
        ('D="$(cd "$(dirname "$0")" && pwd)"\ncat "${D}/table.txt"', "lib/table.txt"),
        ('cat "$(dirname "$0")"/table.txt "my mesh.msh"', "lib/table.txt 'my mesh.msh'"),
        ("x=$(cat in.dat); cp POSCAR out.dat; solver out.dat", "in.dat POSCAR"),
        ("sed -i s/T/$t/ in.dat; echo $t >> p.json; solver p.json", "in.dat p.json"),
        ('rm -f out.dat; solver | tee best.csv; cat out.dat "$1/in.dat"; echo notes.md', ""),
        ("cp -r data case", DATA),
        ("solver *.dat", "in.dat out.dat"),
    ],
)
def test_what_a_shell_script_names(found, script, expected):
    names = found({"lib/run.sh": script}, command=["sh", "lib/run.sh"])
    assert names == {"lib/run.sh", *shlex.split(expected)}


def test_input_files_are_followed_and_outputs_are_not(found):
    files = {
        "obj.py": "subprocess.run(['./run.sh']); open('out.dat'); open('POSCAR')",
        "run.sh": "lmp -in deck --config p.json > out.dat",
        "deck": "pair_coeff * * data/a.eam\nwrite_data in.dat",
        "p.json": '{"output": "best.csv", "table": "lib/table.txt"}',
        "out.dat": "read notes.md",
    }
    expected = {"obj.py", "run.sh", "deck", "p.json", "data/a.eam", "lib/table.txt"}
    assert found(files, "obj.py:f", keep=["POSCAR", "*.json"]) == expected


def test_a_kept_file_is_still_an_input_if_it_is_edited(found):
    files = {"run.sh": "sed -i s/a/b/ POSCAR; python obj.py", "obj.py": "open('in.dat', 'r+')"}
    names = found(files, command=["sh", "run.sh"], keep=["POSCAR", "in.dat"])
    assert names == {*files, "POSCAR", "in.dat"}


def test_of_a_method_only_the_code_is_taken(found, tmp_path):
    found({"own.py": "import other; open('p.json')"})
    assert of_reference(tmp_path / "job", "own.py:Mine") == ["own.py", "other.py"]


def test_a_very_large_folder_is_left_to_be_listed(found, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_FOLDER_FILES", 2)
    assert found({}, command=["solver", "data"]) == set()


def test_a_long_chain_of_imports_is_followed_to_its_end(found):
    chain = {f"m{n}.py": f"import m{n + 1}" for n in range(400)}
    assert found(chain, "m0:f") == set(chain)


PIECES = [
    "open(",
    ")",
    "'a'",
    "'\0'",
    " / ",
    "$(",
    "${",
    "}",
    '"',
    ">",
    "\n",
    "*",
    "..",
    "f",
    ".",
    "=",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join))
def test_no_text_makes_the_search_fail(tmp_path_factory, text):
    follower = inputs.InputFinder(tmp_path_factory.mktemp("empty"))
    follower.follow([mentions.Mention(use, text) for use in get_args(mentions.Use)], "\0/a.py")
    follower.follow([*mentions.in_python(text, "a.py"), *mentions.in_text(text, "a.sh")])
    follower.take_arguments(["python", "-m", text, "-c", text])
    assert follower.names([text]) == []
