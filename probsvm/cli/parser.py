"""The commands and their options."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple, NoReturn


class ModelChoice(NamedTuple):
    """A value of --model: its exported estimator (None if generative), and its own options."""

    estimator_name: str | None
    option_names: tuple[str, ...]
    is_regressor: bool = False


DENSITY_CHOICES = {
    "gaussian": ("scale",),
    "ball": ("scale",),
    "student-t": ("scale", "df"),
    "scale-mixture": ("components", "component_weights", "component_scales"),
}
"""Each value of --h, and its own options."""
DENSITY_OPTIONS = tuple(dict.fromkeys(name for names in DENSITY_CHOICES.values() for name in names))
DISTRIBUTION_OPTIONS = ("tau", "omega", "offset", "h", *DENSITY_OPTIONS)
MODEL_CHOICES = {
    "generative": ModelChoice(
        None,
        (
            *DISTRIBUTION_OPTIONS,
            "kernel",
            "gamma",
            "ml",
            "positive",
            "posterior",
            "seed",
            "figures",
        ),
    ),
    "bayesian": ModelChoice("BayesianSVC", ("kernel", "gamma", "posterior", "seed")),
    "svc": ModelChoice("ProbabilisticSVC", ("kernel", "gamma", "C")),
    "svr": ModelChoice("ProbabilisticSVR", ("kernel", "gamma", "C"), is_regressor=True),
    "gp": ModelChoice("GPRegressor", ("kernel", "gamma"), is_regressor=True),
}

_FILE_HELP = "a CSV, TSV, xlsx, Parquet or LIBSVM file, or - for standard input"
_EXAMPLES = {
    "fit": [
        "people.csv --target Survived --output people.model",
        "wine.csv --target quality --model bayesian --output wine.model",
    ],
    "predict": ["people.model new.csv --keep Name > predictions.csv"],
    "priors": [
        "--tau 1 5 --omega 0.1 0.5 0.9",
        "--tau 2 --prior 0.05 --solve offset",
        "people.model --prior 0.4",
        "posterior.nc --omega 0.2 0.8 --coverage 0.95",
    ],
    "sample": ["--tau 3 --dim 5 --rows 1000 --seed 0 > synthetic.csv", "people.model --rows 100"],
    "demo": ["--figures figures"],
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands."""
    style: Any = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = _Parser(
        prog="probsvm",
        description="Support vector machines as probability models.",
        epilog=_format_examples([f"{name} {lines[0]}" for name, lines in _EXAMPLES.items()]),
        **style,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        epilog = _format_examples([f"{name} {line}" for line in _EXAMPLES[name]])
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog, **style)

    _add_fit(add_command("fit", "fit a model to a table or a LIBSVM file, and print its summary"))
    _add_predict(add_command("predict", "write a prediction for each row of a file, as CSV"))
    _add_priors(add_command("priors", "write the class priors that parameters imply, as CSV"))
    _add_sample(add_command("sample", "draw a data set from the model, as CSV"))
    add_command("demo", "run example analyses of synthetic and bundled data").add_argument(
        "--figures", type=Path, default="demo-figures", metavar="DIR", help="default: %(default)s"
    )
    return parser


def _format_examples(lines: list[str]) -> str:
    return "examples:\n" + "\n".join(f"  probsvm {line}" for line in lines)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=_FILE_HELP)
    add("--target", metavar="COLUMN", help="the labels; without a header, a 1-based index")
    add("--output", "-o", type=Path, metavar="MODEL", help="the path of the saved model")
    add(
        "--model",
        choices=MODEL_CHOICES,
        default="generative",
        help="generative (the default) has two classes; bayesian and svc are classifiers for any "
        "number of classes; svr and gp are regressors",
    )
    add("--weight", metavar="COLUMN", help="the sample weights")
    _add_list(parser, "--ignore", "COLUMN", "columns to exclude")
    add(
        "--no-robust",
        dest="robust",
        action="store_false",
        help="use outliers and sentinel values as given",
    )

    generative = parser.add_argument_group("the generative model")
    add = generative.add_argument
    add("--ml", action="store_true", default=None, help="maximum likelihood in place of MAP")
    add("--positive", metavar="LABEL", help="default: the label that sorts last")
    add("--tau", type=float, help="fix the norm of the weights")
    add("--omega", type=_parse_number_or_learn, help="the cost factor: a number, or 'learn'")
    add("--offset", type=_parse_number_or_learn, help="a number, or 'learn'")
    _add_base_density(generative, "use the joint likelihood with this base density")
    add("--figures", type=Path, metavar="DIR", help="also save figures in this directory")

    add = parser.add_argument_group("the generative and bayesian models").add_argument
    add("--posterior", type=Path, metavar="FILE.nc", help="also sample the posterior, as netCDF")
    add("--seed", type=int, help="the random seed of the posterior draws")

    add = parser.add_argument_group("all but the generative model").add_argument
    add("--kernel", choices=["linear", "poly", "rbf"], help="default: rbf for gp, else linear")
    add("--gamma", type=float, help="the kernel's width; learned by default")
    add("--C", type=float, help="for svc and svr; learned by default")
    _add_parsing(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL")
    add("file", metavar="FILE", help=_FILE_HELP)
    _add_list(parser, "--keep", "COLUMN", "columns to copy to the output, such as an identifier")
    add("--threshold", type=float, help="the minimum probability for a positive prediction")
    _add_parsing(parser)


def _add_priors(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        type=Path,
        nargs="?",
        metavar="MODEL",
        help="a generative fit in which to vary omega, or its posterior, which adds intervals",
    )
    add("--tau", type=float, nargs="+", help="required without a MODEL")
    add("--omega", type=float, nargs="+", help="default: 0.1 to 0.9, or 0.5 when solving")
    add("--offset", type=float, nargs="+", help="default: 0")
    add("--prior", type=float, nargs="+", help="solve for the parameter that gives these priors")
    add("--solve", choices=["omega", "offset"], help="the parameter to solve for; default: omega")
    add("--coverage", type=float, help="the probability of a posterior's intervals; default: 0.9")
    _add_base_density(parser, "the base density; default: gaussian")
    add("--dim", type=int, help="the number of features, required for --h ball")


def _add_sample(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, nargs="?", metavar="MODEL", help="a generative fit to draw from")
    add("--rows", "-n", type=int, help="default: 1000, or the sum of --class-counts")
    add("--class-counts", type=int, nargs=2, metavar="N", help="rows per label, in sorted order")
    add("--seed", type=int)
    add("--target", default="label", metavar="COLUMN", help="the name of the column of labels")
    add("--tau", type=float, help="required without a MODEL")
    add("--omega", type=float, help="the cost factor; default: that of MODEL, or 0.5")
    add("--offset", type=float, help="default: 0")
    _add_base_density(parser, "the base density; default: gaussian")
    add("--dim", type=int, help="the number of features, all of equal weight; default: 2")


def _add_base_density(parser: Any, summary: str) -> None:
    add = parser.add_argument
    add("--h", choices=DENSITY_CHOICES, help=summary)
    add(
        "--scale",
        type=_parse_number_or_learn,
        help="scale or radius; default: 1, but fit learns it for gaussian, and for student-t "
        "without --df. In fit it may be 'learn'",
    )
    add("--df", type=float, help="the degrees of freedom of student-t; fit learns it by default")
    add("--components", type=int, metavar="K", help="of a learned scale-mixture; default: selected")
    for name in ("weights", "scales"):
        summary = f"the {name} of scale-mixture; fit learns them by default"
        add(f"--component-{name}", type=float, nargs="+", metavar="NUMBER", help=summary)


def _add_parsing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("file parsing (inferred from the first lines by default)")
    add = group.add_argument
    add("--format", choices=["csv", "libsvm"], help="csv covers any table, whatever its format")
    add("--sheet", metavar="NAME", help="default: the first visible sheet with several columns")
    add("--delimiter", type=lambda text: "\t" if text in ("tab", r"\t") else text, metavar="CHAR")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is a header")
    add("--skip-lines", type=int, metavar="N", help="skip the first N lines")
    add("--encoding", default="utf-8-sig", help="default: UTF-8; never inferred")
    _add_list(group, "--missing", "TEXT", "additional missing-value markers, for every column")
    _add_list(group, "--categorical", "COLUMN", "columns whose cells are verbatim categories")


def _add_list(parser: Any, flag: str, metavar: str, summary: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=summary)


def _parse_number_or_learn(text: str) -> float | str:
    try:
        return text if text == "learn" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor 'learn'") from None
