"""The commands that read a model. Each returns its exit status."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import sparseggm as sg
from sparseggm.cli.evidence import posterior
from sparseggm.cli.terminal import unwinding_on_interrupt
from sparseggm.errors import import_extra
from sparseggm.io.models import Model, load_model, load_structure, precision_of
from sparseggm.io.names import Names, split
from sparseggm.io.target import writing
from sparseggm.progress import Progress

NOT_SEPARATED = 1
LARGEST_DRAWN_AS_GRAPH = 300
SAMPLED_AT_ONCE = 2**24  # numbers; more draws than this are made and written in batches
CONNECTION_TIMEOUT = 10  # seconds


def run(options: Namespace, progress: Progress) -> int:
    """Load the model, and run the command that the options name."""
    if options.output is not None and not (folder := Path(options.output).parent).is_dir():
        raise ValueError(f"Cannot write {options.output}: there is no folder {folder}.")
    if options.command == "learn":
        from sparseggm.cli.learn import learn

        return learn(options, progress)
    with ExitStack() as stack:
        backend = options.backend
        if options.scheduler is not None:
            progress.stage("connecting")
            distributed = import_extra("distributed")
            client = distributed.Client(options.scheduler, timeout=CONNECTION_TIMEOUT)
            backend = sg.DaskBackend(stack.enter_context(client))
        progress.stage("reading")
        if options.command in ("separated", "plot"):
            model = load_structure(
                options.model, options.directed, options.symmetrise, options.ordering, backend
            )
        else:
            model = load_model(options.model, options.ordering, backend)
        return COMMANDS[options.command](model, options, progress) or 0


@contextmanager
def _output(options: Namespace, progress: Progress) -> Iterator[BinaryIO]:
    if options.output in (None, "-"):
        progress.stage(None)
        yield sys.stdout.buffer
    else:
        progress.stage("writing")
        with unwinding_on_interrupt(), writing(options.output) as stream:
            yield stream


def info(model: Model, options: Namespace, progress: Progress) -> None:
    from sparseggm.io.summary import summary

    progress.stage("ordering")
    lines = [f"{name + ':':<17}{value}\n" for name, value in summary(model).items()]
    with _output(options, progress) as stream:
        stream.write("".join(lines).encode())


def marginals(model: Model, options: Namespace, progress: Progress) -> None:
    from sparseggm.io.results import write_header, write_rows

    if options.backend != "iterative" and (options.samples, options.seed) != (None, None):
        raise ValueError("--samples and --seed are for --backend iterative alone.")
    model = posterior(model, options)
    progress.stage("computing means")
    columns = {"mean": model.mean()}
    progress.stage("computing variances")
    if options.backend != "iterative":
        columns["variance"] = model.variance()
    elif isinstance(model, sg.GraphicalModel | sg.ConstrainedModel):
        samples = 100 if options.samples is None else options.samples
        estimates = model.estimate_variance(samples=samples, rng=options.seed)
        columns["variance"], columns["variance_standard_error"] = estimates
    else:  # the other forms need no factor
        columns |= {"variance": model.variance(), "variance_standard_error": np.zeros(len(model))}
    with _output(options, progress) as stream:
        write_header(stream, ["node", *columns])
        write_rows(stream, np.column_stack(list(columns.values())), model.nodes)


def sample(model: Model, options: Namespace, progress: Progress) -> None:
    from sparseggm.io.results import write_header, write_rows

    model, rng = posterior(model, options), np.random.default_rng(options.seed)
    batch = SAMPLED_AT_ONCE // max(len(model), 1) + 1
    progress.stage("drawing")
    draws = model.sample(min(batch, options.size), rng=rng)  # any error comes before any output
    with _output(options, progress) as stream:
        write_header(stream, model.nodes)
        write_rows(stream, draws)
        for start in range(batch, options.size, batch):
            write_rows(stream, model.sample(min(batch, options.size - start), rng=rng))


def separated(model: Model, options: Namespace, progress: Progress) -> int:
    single = options.queries is None
    if options.b is None if single else options.a is not None or options.given:
        raise ValueError("Pass either A and B, perhaps with --given S, or --queries FILE.")
    if not isinstance(model, sg.GraphicalModel | sg.GaussianDAG):
        raise ValueError(
            f"{options.model} holds a {type(model).__name__}, which has no graph to separate. "
            "Only unconstrained graphical models and directed ones do."
        )
    names = Names(model.nodes)

    def ask(a: str, b: str, *known: str) -> bool:
        sets = names.labels(a), names.labels(b)
        if not all(sets):
            raise ValueError("A and B must each name a node.")
        return model.is_separated(*sets, given=[node for s in known for node in names.labels(s)])

    answers = (
        [ask(options.a, options.b, *options.given)] if single else _answers(ask, names, options)
    )
    with _output(options, progress) as stream:
        for answer in answers:
            stream.write(b"true\n" if answer else b"false\n")
            stream.flush()  # the asker may be waiting for this before it asks again
    return NOT_SEPARATED if single and not answer else 0


def _answers(ask: Callable[..., bool], names: Names, options: Namespace) -> Iterator[bool]:
    piped = options.queries == "-"
    file, name = (sys.stdin.fileno(), "standard input") if piped else (options.queries,) * 2
    with open(file, encoding="utf-8-sig", errors="replace", closefd=not piped) as lines:
        for number, line in enumerate(lines, 1):
            fields = split(line, " ")
            if not fields or (fields[0][0] == "#" and fields[0].split(",")[0] not in names.nodes):
                continue
            try:
                if len(fields) not in (2, 3):
                    raise ValueError(f"expected 'A B' or 'A B S', but found {line.strip()[:60]!r}.")
                yield ask(*fields)
            except (KeyError, ValueError) as error:
                raise ValueError(f"{name}, line {number}: {error}") from None


def plot(model: Model, options: Namespace, progress: Progress) -> None:
    import_extra("matplotlib").use("agg")
    small = len(model) <= LARGEST_DRAWN_AS_GRAPH and hasattr(model, "find_path")
    asked = options.between or options.given
    only_graph = asked or isinstance(model, sg.GaussianDAG)
    kind = options.kind or ("graph" if small or only_graph else "sparsity")
    if asked and kind != "graph":
        raise ValueError("--between and --given mark nodes on a graph, not on another --kind.")
    progress.stage("drawing")
    if kind == "graph":
        names = Names(model.nodes)
        given = [node for text in options.given for node in names.labels(text)]
        ax: Any = sg.plot.graph(model, *map(names.labels, options.between or []), given=given)
    else:
        ax = getattr(sg.plot, kind)(model)
    with _output(options, progress) as stream:
        suffix = Path(options.output).suffix[1:].lower()
        ax.figure.savefig(stream, format=suffix or "png", dpi=150, bbox_inches="tight")


def convert(model: Model, options: Namespace, progress: Progress) -> None:
    progress.stage("writing")
    with unwinding_on_interrupt():
        sg.save(options.output, precision_of(model) if options.precision_only else model)


COMMANDS: dict[str, Callable[[Model, Namespace, Progress], int | None]] = {
    command.__name__: command for command in (info, marginals, separated, sample, plot, convert)
}
