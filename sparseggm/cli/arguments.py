"""The commands' options and their help."""

import argparse
import math
import textwrap
from typing import Any, NoReturn

from sparseggm import __version__

MODEL_HELP = "a Matrix Market (.mtx), .npz or Gaussian network (.json) file"
EXAMPLES = {
    "info": ["graphs/chain.mtx", "graphs/chain.mtx --ordering natural"],
    "marginals": [
        "graphs/chain.mtx --given 1=2.5",
        "graphs/garden.json --observe graphs/readings.csv --noise-variance 0.1",
        "graphs/garden.json --do sprinkler=0 -o marginals.csv",
    ],
    "separated": [
        "graphs/chain.mtx 0 3,4 --given 2",
        "graphs/garden.json --queries graphs/queries.txt",
    ],
    "sample": ["graphs/garden.json --size 100 --seed 1 -o draws.csv"],
    "plot": [
        "graphs/garden.json -o garden.png --between season slippery --given rain",
        "graphs/chain.mtx -o factor.png --kind sparsity",
    ],
    "convert": ["graphs/garden.json garden.npz", "graphs/garden.json J.mtx --precision-only"],
    "learn": [
        "graphs/garden.csv -o learnt.npz",
        "graphs/garden.csv -o learnt.npz --penalty 0.3",
        "graphs/garden.csv -o fitted.json --graph graphs/garden.json",
    ],
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"sparseggm: error: {message} (see '{self.prog} --help')\n")


def parser() -> Parser:
    """Return the parser of all commands."""
    top = Parser(
        prog="sparseggm",
        description="Exact inference in sparse Gaussian graphical models.",
        epilog=_examples([f"{name} {lines[0]}" for name, lines in EXAMPLES.items()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"sparseggm {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    info = _command(commands, "info", "show a model's size and the cost of factorising it")
    _engine_options(info, factorises=False)

    marginals = _command(commands, "marginals", "write each node's mean and variance as CSV")
    _evidence_options(marginals)
    _engine_options(marginals)
    estimates = marginals.add_argument_group(
        "with --backend iterative, variances are estimated, and have a column of standard errors"
    )
    estimates.add_argument("--samples", type=_natural, help="default: 100")
    estimates.add_argument("--seed", type=_natural, help="makes the estimates repeatable")

    summary = "test whether S separates A from B: exit 0 if so, 1 if not, 2 on error"
    separated = _command(commands, "separated", summary, f"{MODEL_HELP}, or a graph file")
    for name in "ab":
        # With nargs="?", argparse would take these as absent once it met an option.
        nodes = separated.add_argument(name, metavar=name.upper(), help="nodes, joined by commas")
        nodes.required = False
    _sets_given(separated)
    separated.add_argument(
        "--queries", metavar="FILE", help="answer each line 'A B [S]' of FILE (- is standard input)"
    )
    _graph_options(separated)

    sample = _command(commands, "sample", "write exact draws as CSV, a column for each node")
    sample.add_argument("-n", "--size", type=_natural, default=1, help="how many (default: 1)")
    sample.add_argument("--seed", type=_natural, help="makes the draws repeatable")
    _evidence_options(sample)
    _engine_options(sample)

    plot = _command(commands, "plot", "draw a model", f"{MODEL_HELP}, or a graph file", "picture")
    plot.add_argument(
        "--kind",
        choices=["graph", "sparsity", "field", "series"],
        help="default: the graph of a small or directed model, and else the sparsity",
    )
    plot.add_argument("--between", nargs=2, metavar=("A", "B"), help="mark a separation query")
    _sets_given(plot)
    _graph_options(plot)
    _engine_options(plot)

    convert = _command(
        commands, "convert", "save a model in another format", output=None, metavar="IN"
    )
    convert.add_argument("output", metavar="OUT", help="a .npz, .mtx, .mtx.gz or .json file")
    convert.add_argument(
        "--precision-only",
        action="store_true",
        help="write J alone, without the mean, labels, null space, constraints or arcs",
    )

    summary = "learn a graph from a table by the graphical lasso, or fit a given one"
    reads = "a column for each node and a row for each sample (- is standard input)"
    learn = _command(commands, "learn", summary, reads, output=None, metavar="TABLE")
    learn.add_argument(
        "-o", "--output", metavar="MODEL", required=True, help="a .npz file, or .json for a DAG"
    )
    method = learn.add_mutually_exclusive_group()
    method.add_argument(
        "--penalty", metavar="P", type=_not_negative, help="default: the best by extended BIC"
    )
    method.add_argument("--graph", metavar="FILE", help="fit this graph, or this model's")
    _graph_options(learn)
    _text_options(learn)
    return top


def _command(
    commands: "argparse._SubParsersAction[Parser]",
    name: str,
    summary: str,
    reads: str = MODEL_HELP,
    output: str | None = "text",
    metavar: str = "MODEL",
) -> Parser:
    command = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=_examples([f"{name} {line}" for line in EXAMPLES[name]]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("model", metavar=metavar, help=reads)
    if output:
        command.add_argument(
            "-o",
            "--output",
            metavar="FILE",
            required=output == "picture",
            help="a .png, .svg or .pdf file" if output == "picture" else "default: standard output",
        )
    command.set_defaults(ordering=None, backend="native", scheduler=None, symmetrise=False)
    return command


def _examples(lines: list[str]) -> str:
    return "examples:\n" + textwrap.indent("\n".join(lines), "  sparseggm ")


def _sets_given(command: Parser) -> None:
    command.add_argument(
        "--given", metavar="S", action="append", default=[], help="known nodes, joined by commas"
    )


def _graph_options(command: Parser) -> None:
    links = command.add_mutually_exclusive_group()
    links.add_argument(
        "--directed",
        action="store_true",
        default=None,
        help="read a graph file's links as arcs (default: if the file says that they are)",
    )
    links.add_argument(
        "--symmetrise",
        action="store_true",
        help="make edges of a graph file's one-way links or arcs",
    )


def _evidence_options(command: Parser) -> None:
    evidence = command.add_argument_group("evidence (a FILE or TABLE of - is standard input)")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    evidence.add_argument("--potential", metavar="FILE", help="a table or vector that replaces h")
    evidence.add_argument("--given", metavar="NODE=VALUE", help="condition on these", **several)
    evidence.add_argument("--do", metavar="NODE=VALUE", help="intervene on a network", **several)
    evidence.add_argument("--observe", metavar="TABLE", help="rows of a node and a noisy value")
    evidence.add_argument(
        "--noise-variance", metavar="V", type=_not_negative, help="of each observed value"
    )
    tables = command.add_argument_group("tables, where they are ambiguous")
    tables.add_argument("--node-column", metavar="NAME", help="the heading of the nodes")
    tables.add_argument("--value-column", metavar="NAME", help="the heading of the values")
    _text_options(tables)


def _text_options(tables: argparse._ActionsContainer) -> None:
    tables.add_argument("--decimal", metavar="MARK", choices=[".", ","], help="'.' or ','")
    tables.add_argument("--encoding", metavar="NAME", default="utf-8", help="default: utf-8")


def _engine_options(command: Parser, factorises: bool = True) -> None:
    engine = command.add_argument_group("engine")
    engine.add_argument(
        "--ordering",
        metavar="NAME",
        help="auto (the default), dissection, minimum_degree, metis or natural",
    )
    if factorises:
        where = engine.add_mutually_exclusive_group()
        where.add_argument(
            "--backend", metavar="NAME", help="native (the default), cholmod or iterative"
        )
        where.add_argument("--scheduler", metavar="ADDRESS", help="factorise on this Dask cluster")


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def _not_negative(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0, such as 0.5, not {text!r}")
