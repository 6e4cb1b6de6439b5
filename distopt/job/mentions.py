"""Read, without running it, which files and modules a script names, and what it does with each."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

UNKNOWN = "\0"
"""Stands for the part of a name that is computed."""
_ELSEWHERE = "/" + UNKNOWN  # a folder that is given from outside, so not the job's
_LONGEST = 4096

Use = Literal["name", "read", "list", "write", "append", "import", "search"]
"""`name` says nothing of the use. `list` reads a folder or a wildcard. `append` is any edit in
place. `search` is a folder of modules."""


class Mention(NamedTuple):
    use: Use
    text: str


# An option, key or variable whose value is where something is written.
_OUTPUT = re.compile(
    r"(?i)-o|(.*[-_.])?(out|output|stdout|stderr|log|dest|dst|save|scratch|work|trajectory)"
    r"[-_]?(file|dir|path|name|folder|filename)?"
)
_WRITES = re.compile(
    r"(?i)_?(write|save|dump|export).*|to_(csv|json|excel|parquet|pickle|hdf|netcdf)|tofile|"
    r"makedirs|mkdir|remove|unlink|rmtree|touch|\w*FileHandler|basicConfig|rm|tee"
)
_WRITES_ITSELF = {"write_text", "write_bytes", "touch", "unlink", "mkdir"}
_COPIES = re.compile(r"copy(2|file|tree)?|move|rename|cp|mv|ln|rsync")
_READS = re.compile(r"(?i)_?(read|load|parse).*|genfromtxt|fromfile")
_LISTS = {"listdir", "scandir", "walk", "iterdir", "chdir", "glob", "iglob", "rglob"}
_SPEAKS = {"print", "debug", "info", "warn", "warning", "error", "exit"}
_JOINS = {"Path", "PurePath", "join", "joinpath"}
_SAME = {"str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix"}
_OUTSIDE = re.compile(r"environ|getenv|argv|home|expanduser|mkdtemp|gettempdir|TemporaryDirectory")

_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_OWN_FOLDER = re.compile(
    r"\$\((cd +\"?\$\()?dirname [^\n]*?\)(\"? *(&&|;) *pwd[^)]*\))?|\$\{0%/\*\}"
)
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")
_ASSIGNMENT = re.compile(r"\s*(?:export +|local +)?(\w+)=(\S*)\s*")
_WORD = re.compile(r""">>|(?<![=-])>|[^\s"'=,:<>()\[\]{}]+""")
_NUMBERS = re.compile(r"[-+\d\s.,eE]*")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


def in_command(words: Sequence[str]) -> Iterator[Mention]:
    """Read a list of arguments."""
    for before, word in zip(["", *words], words, strict=False):
        if before == "-m":
            yield Mention("import", f"{word}.__main__")
        if before == "-c" and any("python" in each for each in words if " " not in each):
            yield from in_python(word, "./-c")
            continue
        use: Use = "write" if _OUTPUT.fullmatch(before) and before.startswith("-") else "list"
        yield Mention(use, word)
        key, equals, value = word.partition("=")
        if equals and " " not in key:
            yield Mention("write" if _OUTPUT.fullmatch(key) else use, value)
        if re.match(r"-[A-Za-z].|@", word):  # as in -fp.json, or a file of arguments
            yield Mention("write" if word[:2] == "-o" else "name", word[1 + (word[0] == "-") :])
        if use != "write" and re.search(r"[\s,:]", word):
            yield from in_text(word, "./-c")


def in_text(text: str, script: str) -> Iterator[Mention]:
    """Read a shell script, or as if it were one an input deck, a configuration or other code."""
    variables = {"PWD": "."}

    def value(match: re.Match[str]) -> str:
        outside = _ELSEWHERE if match.string[match.end() :].lstrip('"')[:1] == "/" else UNKNOWN
        return variables.get(match[1] or match[3], match[2] or outside)

    text = _COMMENT.sub("", text).replace("\\\n", " ").replace("$(pwd)", ".")
    text = _OWN_FOLDER.sub(lambda _: _parent(script), text)
    if script.endswith(".xml"):
        text = text.replace(">", " ")
    for command in re.split(r"[\n;|&`]|\$\(", text):
        if _NUMBERS.fullmatch(command):
            continue
        command = re.sub(r'"([^"\s]+)"/', r"\1/", _VARIABLE.sub(value, command))
        if (assigned := _ASSIGNMENT.fullmatch(command)) and len(command) < _LONGEST:
            variables[assigned[1]] = name = assigned[2].replace('"', "").strip("'") or UNKNOWN
            yield Mention("write" if _OUTPUT.fullmatch(assigned[1]) else "name", name)
            continue
        words = _WORD.findall(command)
        while words and words[0] in ("if", "then", "else", "do", "exec", "!"):
            del words[0]
        yield from _in_words(words)
        for quoted in _QUOTED.findall(command):
            if " " in (name := "".join(quoted)):
                yield Mention("write" if re.search(r'>\s*["\']', command) else "name", name)


def _in_words(words: list[str]) -> Iterator[Mention]:
    verb = words[0] if words else ""
    writes, copies = _WRITES.fullmatch(verb), _COPIES.fullmatch(verb)
    for place, (before, word) in enumerate(zip(["", *words], words, strict=False)):
        if before in ("-m", "import", "from"):
            yield Mention("import", f"{word}.__main__" if before == "-m" else word)
        is_target = (writes and place) or (copies and place == len(words) - 1)
        if verb in ("sed", "perl") and "-i" in words:
            yield from (Mention("read", word), Mention("append", word))
        elif before == ">>":
            yield Mention("append", word)
        elif before == ">" or _OUTPUT.fullmatch(before) or is_target:
            yield Mention("write", word)
        elif verb in ("echo", "printf") and not {">", ">>"} & set(words):
            continue
        elif copies or verb == "cd" or word.endswith("/") or "*" in word:
            yield Mention("list", word)
        else:
            yield Mention("read", word)


def in_python(code: str | bytes, script: str) -> list[Mention]:
    """Read Python code. `script` is its own path, for `__file__` and relative imports."""
    reader = _PythonReader(script)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
        for statement in tree.body:  # a function may use a constant that is set below it
            if isinstance(statement, ast.Assign):
                reader.bind(statement.targets[0], statement.value)
        reader.read(tree, "name")
    except (SyntaxError, ValueError, RecursionError):
        pass  # running it says what is wrong
    return reader.mentions


def _parent(path: str) -> str:
    return UNKNOWN if path == UNKNOWN else posixpath.normpath(f"{path}/..")


def _called(call: ast.Call) -> tuple[str, ast.expr | None]:
    """Return the function's last name, and what stands before its dot."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr, call.func.value
    return getattr(call.func, "id", ""), None


class _PythonReader:
    def __init__(self, script: str) -> None:
        self.mentions: list[Mention] = []
        self._script = script
        self._values = {"__file__": script}

    def bind(self, target: ast.expr, value: ast.expr) -> None:
        text = self._spell(value)
        self._values[ast.unparse(target)] = text if len(text) < _LONGEST else UNKNOWN

    def read(self, node: ast.AST, use: Use) -> None:
        """Note the mentions within `node`. If it is itself a name, `use` is what is done to it."""
        match node:
            case ast.Expr(value=ast.Constant()) | ast.Raise():  # documentation and messages
                pass
            case ast.Import():
                self.mentions += [Mention("import", each.name) for each in node.names]
            case ast.ImportFrom():
                module = "." * node.level + (f"{node.module}." if node.module else "")
                self.mentions += [Mention("import", module + each.name) for each in node.names]
            case (
                ast.Assign(targets=[target, *_], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                self._read_labelled(ast.unparse(target), value)
                self.bind(target, value)
            case ast.withitem(context_expr=value, optional_vars=ast.expr() as target):
                self.read(value, "name")
                self.bind(target, value)
            case ast.FunctionDef(args=args):
                outer = dict(self._values)
                self._values |= {each.arg: UNKNOWN for each in args.args}
                for parameter, default in zip(args.args[::-1], args.defaults[::-1], strict=False):
                    self.bind(ast.Name(parameter.arg), default)
                self._read_within(node)
                self._values |= outer
            case ast.Dict():
                for key, value in zip(node.keys, node.values, strict=True):
                    self._read_labelled(str(getattr(key, "value", "")), value)
            case ast.List(elts=items) | ast.Tuple(elts=items):  # they may be a command's arguments
                words = [self._spell(each) for each in items]
                for found, text in in_command(words):
                    self._note(use if found == "list" else found, text)
                for each, word in zip(items, words, strict=True):
                    self._read_rest(each, word)
            case ast.expr() if (text := self._spell(node)).strip(UNKNOWN):
                self._note(use, text)
                if isinstance(node, ast.Constant | ast.JoinedStr) and re.search(r"\s", text):
                    self.mentions += in_text(text, "./-c")
                self._read_rest(node, text)
            case ast.Call():
                self._read_call(node)
            case ast.Subscript():
                self.read(node.value, "name")
            case _:
                self._read_within(node)

    def _note(self, use: Use, text: str) -> None:
        self.mentions.append(Mention(use, text))

    def _read_within(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            self.read(child, "name")

    def _read_labelled(self, label: str, value: ast.expr, use: Use = "name") -> None:
        self.read(value, "write" if _OUTPUT.fullmatch(label) else use)

    def _read_rest(self, node: ast.AST, text: str) -> None:
        """Read the parts of a name that could not be spelled, such as a call within it."""
        if UNKNOWN not in text:
            return
        if text == UNKNOWN and not isinstance(node, ast.FormattedValue):
            self.read(node, "name")
        elif text == _ELSEWHERE and isinstance(node, ast.Call):
            self._read_within(node)  # a default, as of os.environ.get
        else:
            for child in ast.iter_child_nodes(node):
                self._read_rest(child, self._spell(child))

    def _read_call(self, call: ast.Call) -> None:
        name, owner = _called(call)
        first = self._spell(call.args[0]) if call.args else ""
        owner_use: Use = "name"
        uses: list[Use] = ["name"] * len(call.args)
        if name in ("import_module", "__import__", "run_module"):
            self._note("import", first)
        elif name in ("insert", "append") and owner and ast.unparse(owner) == "sys.path":
            self.mentions += [Mention("search", self._spell(each)) for each in call.args[-1:]]
            return
        elif name in ("open", "File", "memmap", "ZipFile"):
            modes = [*call.args, *(each.value for each in call.keywords if each.arg == "mode")]
            mode = next((m for m in map(self._spell, modes) if re.fullmatch("[rwxabt+]+", m)), "r")
            owner_use = "append" if "a" in mode else "read" if "r" in mode else "write"
            uses[:1] = [owner_use]
            if "+" in mode and "r" in mode:
                self._note("append", first)
        elif name in _WRITES_ITSELF and not (name in ("unlink", "mkdir") and call.args):
            owner_use = "write"
        elif _WRITES.fullmatch(name):
            uses = ["write"] * len(uses)
        elif _COPIES.fullmatch(name):
            uses[:2] = ["list", "write"]
        elif _READS.fullmatch(name):
            owner_use, uses[:1] = "read", ["read"]
        elif name in _LISTS:
            if owner and name.endswith("glob") and (within := self._spell(owner)) != UNKNOWN:
                self._note("list", posixpath.join(within, "**" if name == "rglob" else "", first))
                return
            owner_use, uses[:1] = "list", ["list"]
        if owner:
            self.read(owner, owner_use)
        for argument, use in zip(call.args, uses, strict=False):
            if name not in _SPEAKS or not isinstance(argument, ast.Constant | ast.JoinedStr):
                self.read(argument, use)
        for keyword in call.keywords:
            if keyword.arg in ("file", "filename", "fname", "path") and _WRITES.fullmatch(name):
                self.read(keyword.value, "write")
            elif keyword.arg not in ("help", "description"):
                label = first if name == "add_argument" else keyword.arg or ""
                self._read_labelled(
                    label, keyword.value, "list" if keyword.arg == "cwd" else "name"
                )

    def _spell(self, node: ast.AST) -> str:
        """Return the text or path that an expression gives, as far as it is known."""
        spell = self._spell
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.JoinedStr():
                return "".join(map(spell, node.values))
            case ast.FormattedValue():
                return spell(node.value)
            case ast.BinOp(op=ast.Add()):
                return spell(node.left) + spell(node.right)
            case ast.BinOp(op=ast.Div()) if (right := spell(node.right)) != UNKNOWN or (
                spell(node.left) != UNKNOWN
            ):
                return posixpath.join(spell(node.left), right)
            case ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str(text))):
                return re.sub(r"%(\(\w+\))?[-\d.]*[a-z]", UNKNOWN, text)
            case ast.Attribute(attr="parent"):
                return _parent(spell(node.value))
            case ast.Subscript(
                value=ast.Attribute(attr="parents", value=path), slice=ast.Constant(value=int(up))
            ) if (below := spell(path)) != UNKNOWN:
                return _parent(below + "/.." * min(up, 20))
            case ast.Subscript(value=ast.Attribute(attr=name) | ast.Name(id=name)):
                return _ELSEWHERE if _OUTSIDE.fullmatch(name) else UNKNOWN
            case ast.Name() | ast.Attribute(value=ast.Name()):
                return self._values.get(ast.unparse(node), UNKNOWN)
            case ast.Call():
                return self._spell_call(node)
        return UNKNOWN

    def _spell_call(self, call: ast.Call) -> str:
        name, owner = _called(call)
        if _OUTSIDE.fullmatch(name) or getattr(owner, "attr", "") == "environ":
            return _ELSEWHERE
        if name in ("cwd", "getcwd"):
            return "."
        if name in _SAME and (subject := call.args[0] if call.args else owner):
            return self._spell(subject)
        if name == "dirname" and call.args:
            return _parent(self._spell(call.args[0]))
        if name == "with_name" and owner and call.args:
            return posixpath.join(_parent(self._spell(owner)), self._spell(call.args[0]))
        if name == "format" and isinstance(owner, ast.Constant):
            return re.sub(r"\{[^{}]*\}", UNKNOWN, self._spell(owner))
        if name in _JOINS and not isinstance(owner, ast.Constant):
            parts = [owner, *call.args] if owner and name == "joinpath" else call.args
            return posixpath.join(*map(self._spell, parts)) if parts else "."
        return UNKNOWN
