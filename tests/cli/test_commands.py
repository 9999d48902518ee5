import io
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probsvm
from probsvm.cli import main
from tests.cases import make_binary_blobs

X, Y = make_binary_blobs(30, 30)
TABLE = pd.DataFrame(
    {
        "Id": [f"{i:03}" for i in range(60)],
        "size": X[:, 0].round(4),
        "bought": np.array(["no", "yes"])[Y],
        "age": np.where(np.arange(60) % 9 == 0, np.nan, 40 + 10 * X[:, 1].round(2)),
        "city": ["Köln", "Oslo", "Paris, TX"] * 20,
    }
)
FEATURES = TABLE[["size", "age", "city"]]


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("people.csv", index=False)

    def run_cli(line, status=0):
        try:
            result = main(line.split())
        except SystemExit as error:
            result = error.code
        out, err = capsys.readouterr()
        assert result == status, err
        return out, err

    return run_cli


def parse_output(output):
    return pd.read_csv(io.StringIO(output[0]), dtype={"Id": str})


def test_fit_and_predict_match_python_api(run_cli):
    summary, progress = run_cli("fit people.csv --target BOUGHT --output m")
    assert "for 'yes'" in summary
    assert "Dropped as identifiers or free text: 'Id'." in summary
    assert progress.splitlines() == ["Fitting 60 rows and 4 columns.", "Wrote m."]

    TABLE.iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    result = parse_output(run_cli("predict m new.csv --keep id size --threshold 0.2"))
    fit = probsvm.fit_map(FEATURES, TABLE["bought"])
    assert list(result) == ["Id", "size", "prediction", "p(no)", "p(yes)"]
    assert_array_equal(result["Id"], TABLE["Id"])
    assert_allclose(result[["p(no)", "p(yes)"]], fit.predict_proba(FEATURES), atol=1e-9)
    assert_array_equal(result["prediction"], fit.predict(FEATURES, threshold=0.2))


@pytest.mark.parametrize(
    ("options", "estimator", "target"),
    [
        ("--model bayesian", lambda: probsvm.BayesianSVC(), "city"),
        ("--model svc --C 2 --kernel rbf", lambda: probsvm.ProbabilisticSVC(2, "rbf"), "bought"),
        ("--model svr", lambda: probsvm.ProbabilisticSVR(), "size"),
        ("--model gp --gamma 0.1", lambda: probsvm.GPRegressor(gamma=0.1), "size"),
    ],
)
def test_estimators_match_python_api(run_cli, options, estimator, target):
    summary, _ = run_cli(f"fit people.csv --target {target} -o m {options}")
    assert "'age' (7)" in summary
    features = TABLE.drop(columns=["Id", target])
    model = estimator().fit(features, TABLE[target])
    expected = getattr(model, "predict_proba", None) or model.predict_interval
    assert_allclose(
        parse_output(run_cli("predict m people.csv")).iloc[:, 1:], expected(features), atol=1e-7
    )


def test_generative_options_are_passed_to_fit(run_cli):
    TABLE.assign(n=1 + Y).to_csv("people.csv", index=False)
    run_cli(
        "fit people.csv --target bought --ignore age city --weight n -o m --ml --positive NO "
        "--h student-t --df 5 --scale 2 --omega 0.4 --offset learn"
    )
    h = probsvm.StudentT(5, 2.0)
    expected = probsvm.fit_ml(
        TABLE[["size"]],
        TABLE["bought"],
        h=h,
        omega=0.4,
        offset=None,
        pos_label="no",
        sample_weight=1 + Y,
    )
    fit = probsvm.load("m")
    assert (fit.h, fit.omega, fit.pos_label, fit.estimator) == (h, 0.4, "no", "ML")
    assert_allclose([*fit.w, fit.offset], [*expected.w, expected.offset])


def test_fit_writes_posterior_and_figures(run_cli, tmp_path):
    run_cli("fit people.csv --target bought --posterior p.nc --seed 0 --figures figures -o m")
    w = az.from_netcdf("p.nc").posterior["w"]
    fit = probsvm.load("m")
    assert tuple(w["feature"].values) == fit.columns.names
    assert np.all(abs(w.mean(["chain", "draw"]) - fit.w) < w.std(["chain", "draw"]))
    assert (tmp_path / "figures" / "weights.png").read_bytes().startswith(b"\x89PNG")
    run_cli("fit people.csv --target bought --model bayesian --posterior b.nc --seed 0")
    assert az.from_netcdf("b.nc").posterior["w"].shape == w.shape


def test_unlabeled_rows_are_reported_and_labels_stay_text(run_cli):
    labels = np.array(["=1+1", "No"], dtype=object)[Y]
    labels[[3, 5, -1]] = "?", "", "NO"
    TABLE.assign(bought=labels).to_csv("people.csv", index=False)
    _, notes = run_cli("fit people.csv --target bought --model bayesian -o m")
    assert "Dropped 2 rows with a missing label, first row 4" in notes
    assert "Spelling variants of a label are merged" in notes
    result = parse_output(run_cli("predict m people.csv"))
    assert (len(result), set(result["prediction"])) == (60, {"'=1+1", "No"})


def test_headerless_file_predicts_with_or_without_target_column(run_cli):
    rows = pd.DataFrame({"y": 2 + 2 * Y, "a": X[:, 0], "b": X[:, 1]})
    rows.to_csv("labeled", index=False, header=False)
    rows[["a", "b"]].to_csv("unlabeled", index=False, header=False)
    run_cli("fit labeled --target 1 --positive 2.0 -o m")
    assert probsvm.load("m").pos_label == 2
    assert run_cli("predict m labeled") == run_cli("predict m unlabeled")
    assert parse_output(run_cli("predict m labeled")).shape == (60, 3)


@pytest.mark.parametrize("model", ["generative", "bayesian"])
def test_libsvm_index_base_is_stored_in_model(run_cli, tmp_path, model):
    lines = [f"{2 * y - 1:+} 0:{x[1]:.3f} 2:{x[0]:.3f}\n" for x, y in zip(X, Y, strict=True)]
    (tmp_path / "train").write_text("".join(lines))
    (tmp_path / "test").write_text("1 2:5\n1 2:-1 7:3\n1\n")
    run_cli(f"fit train --model {model} -o m")
    output = run_cli("predict m test")
    expected = probsvm.load("m").predict_proba([[0, 0, 5], [0, 0, -1], [0, 0, 0]])
    assert_allclose(parse_output(output)[["p(-1)", "p(1)"]], expected)
    assert output[1] == "note: Unseen features are ignored: index '7'.\n"


def test_priors_match_numerical_integration(run_cli):
    def integrate_class(cost, offset):
        return stats.norm(offset, 2 * 1.5).expect(lambda f: np.exp(-cost * max(0, 1 - f)))

    row_counts = {
        "--omega 0.2 0.7 --offset 0.5": 2,
        "--prior 0.4": 1,
        "--prior 0.05 --solve offset": 1,
    }
    for options, row_count in row_counts.items():
        result = parse_output(run_cli(f"priors --tau 2 --scale 1.5 {options}"))
        assert len(result) == row_count
        for _, omega, offset, prior, _ in result.to_numpy():
            positive_mass, negative_mass = (
                integrate_class(omega, offset),
                integrate_class(1 - omega, -offset),
            )
            assert prior == pytest.approx(positive_mass / (positive_mass + negative_mass), rel=1e-5)
    assert result["p(+1)"].tolist() == pytest.approx([0.05])


def test_priors_and_sample_accept_saved_fit(run_cli):
    run_cli("fit people.csv --target bought --omega 0.5 -o m")
    assert parse_output(run_cli("priors m --omega 0.5"))["p(yes)"].tolist() == pytest.approx([0.5])
    output = run_cli("sample m --class-counts 5 7 --seed 1 --target bought")
    rows, labels = probsvm.sample_dataset(probsvm.load("m"), class_counts=[5, 7], seed=1)
    pd.testing.assert_frame_equal(
        parse_output(output), rows.assign(bought=labels), check_dtype=False, check_categorical=False
    )


def test_priors_of_a_posterior_have_intervals(run_cli):
    X, y = probsvm.sample_dataset(probsvm.SVMJoint(2.0, 0.5, [1.0, 0.0]), 300, seed=0)
    posterior = probsvm.sample_posterior(X, y, seed=0, progress=False)
    posterior.to_netcdf("draws")
    table = parse_output(run_cli("priors draws --prior 0.45 0.55 --coverage 0.8"))
    assert_allclose(table["p(1)"], [0.45, 0.55])
    priors = probsvm.sample_implied_prior(posterior, table["omega"])
    expected_limits = priors.quantile([0.1, 0.9], ["chain", "draw"]).T
    assert_allclose(table[["lower 10%", "upper 90%"]], expected_limits, rtol=1e-4)


def test_fit_recovers_parameters_of_sample(run_cli, tmp_path):
    (tmp_path / "drawn.csv").write_text(run_cli("sample --tau 3 --omega 0.7 -n 5000 --seed 0")[0])
    run_cli("fit drawn.csv --target label --h gaussian --ml -o m")
    fit = probsvm.load("m")
    assert_allclose([fit.tau, fit.omega, *fit.u], [3, 0.7, 0.707, 0.707], rtol=0.1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target y -o m", "absent.csv: No such file"),
        ("priors --tau 1 --coverage 0.5", "--coverage does not apply without a posterior"),
        ("fit . --target y -o m", "not a regular file"),
        ("fit people.csv -o m", "--target: one of 'Id', 'size'"),
        ("fit people.csv --target sold -o m", "no column 'sold'. The columns are 'Id'"),
        ("fit people.csv --target city -o m", "3 values .* two classes. Use --model bayesian"),
        ("fit people.csv --target city --model gp -o m", "row 1 is 'Köln'"),
        ("fit people.csv --target bought --C 1 -o m", "--C does not apply to --model generative"),
        ("fit people.csv --target bought --omega 2 -o m", "omega must lie strictly between"),
        ("fit people.csv --target bought --encoding morse -o m", "unknown encoding"),
        ("fit people.csv --target bought -o people.csv", "must be different files"),
        ("fit people.csv --target bought -o nowhere/m", "there is no directory"),
        ("fit long.csv --target b -o m", "line 3 has 3 cells"),
        ("fit other.csv --target b --model svc -o m", "row 3 is 'l'"),
        ("fit people.csv --target bought --skip-lines -1 -o m", "skip_lines must be"),
        ("fit huge --skip-lines 1 -o m", "--skip-lines does not apply to a LIBSVM file"),
        ("fit huge -o m", "index exceeds the limit"),
        ("predict m long.csv --skip-lines 3", "no rows"),
        ("predict m other.csv", "no column 'age'"),
        ("predict truncated people.csv", "truncated or damaged"),
        ("predict people.csv m", "not a probsvm model"),
        ("priors m", "contains a BayesianSVC"),
        ("priors --tau 1 --prior 0.05", "attainable range"),
        ("sample --rows 5", "Pass a MODEL"),
        ("sample --tau 1 --rows 99999999999", "at most"),
    ],
)
def test_error_prints_one_line_and_preserves_outputs(run_cli, tmp_path, line, message):
    probsvm.save(probsvm.BayesianSVC().fit(TABLE[["age"]], Y), "m")
    model = (tmp_path / "m").read_bytes()
    (tmp_path / "truncated").write_bytes(model[:-40])
    (tmp_path / "long.csv").write_text("a,b\n1,2\n3,4,5\n")
    (tmp_path / "other.csv").write_text("a,b\n1,0\n2,1\n3,l\n")
    (tmp_path / "huge").write_text("1 5000000000:1\n")
    original_paths = set(tmp_path.iterdir())

    out, err = run_cli(line, status=1)
    lines = [line for line in err.splitlines() if not line.startswith("Fitting")]
    assert (out, len(lines)) == ("", 1)
    assert pd.Series(lines).str.match(f"probsvm: error: .*{message}").all(), lines
    assert ((tmp_path / "m").read_bytes(), set(tmp_path.iterdir())) == (model, original_paths)


def test_invalid_option_prints_one_line(run_cli):
    _, err = run_cli("fit people.csv --omega big", status=2)
    assert err.count("\n") == 1
    assert "'big' is neither a number nor 'learn'" in err


@pytest.mark.parametrize("command", ["", "fit", "predict", "priors", "sample", "demo"])
def test_help_shows_example(run_cli, command):
    assert f"examples:\n  probsvm {command}" in run_cli(f"{command} --help")[0]


def test_build_parser_does_not_import_numpy():
    script = "import sys, probsvm.cli as c; c.build_parser(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("model", ["generative", "bayesian"])
@pytest.mark.parametrize("header", [True, False])
def test_predict_reuses_parsing_options_of_fit(run_cli, model, header):
    codes = np.where(X[:, 1] > 0, "1.10", "1.1")
    cells = pd.DataFrame({"y": Y, "code": codes, "amount": 5000 + np.round(900 * X[:, 0])})
    cells.loc[::7, "amount"] = np.nan
    formatted = cells.assign(
        amount=[f"{a / 1000:.3f}" if a > 0 else "-999" for a in cells["amount"]]
    )
    formatted.to_csv("a.tsv", sep="\t", index=False, header=header)
    formatted.drop(columns="y").to_csv("b.tsv", sep="\t", index=False, header=header)
    target, code = ("y", "code") if header else (1, 2)
    parsing_options = f"--decimal , --missing=-999 --categorical {target} {code}"
    run_cli(f"fit a.tsv --target {target} --model {model} {parsing_options} --output m")

    rows = cells.drop(columns="y").astype({"code": "category"})
    fit = probsvm.fit_map if model == "generative" else probsvm.BayesianSVC().fit
    expected = fit(rows, Y).predict_proba(rows)
    assert_allclose(parse_output(run_cli("predict m b.tsv"))[["p(0)", "p(1)"]], expected, atol=1e-9)


def test_stored_options_skip_kept_columns_and_reject_other_decimal_mark(run_cli):
    TABLE.to_csv("a.csv", sep=";", decimal=",", index=False)
    run_cli("fit a.csv --target bought --decimal , --missing 007 --output m")
    assert_array_equal(parse_output(run_cli("predict m a.csv --keep Id"))["Id"], TABLE["Id"])
    assert "Use --decimal ." in run_cli("predict m people.csv", status=1)[1]
    assert len(parse_output(run_cli("predict m people.csv --decimal ."))) == len(TABLE)


@pytest.mark.parametrize("writer", ["to_csv", "to_excel", "to_parquet"])
def test_every_format_gives_equal_predictions_from_standard_input(run_cli, monkeypatch, writer):
    def set_standard_input():
        file = io.BytesIO()
        getattr(TABLE, writer)(file, index=False)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.getvalue())))

    set_standard_input()
    run_cli("fit - --target bought --categorical city -o m")
    set_standard_input()
    result = parse_output(run_cli("predict m - --keep Id"))
    expected = probsvm.fit_map(FEATURES, TABLE["bought"]).predict_proba(FEATURES)
    assert_array_equal(result["Id"], TABLE["Id"])
    assert_allclose(result[["p(no)", "p(yes)"]], expected, atol=1e-9)


def test_libsvm_is_detected_on_standard_input(run_cli, monkeypatch):
    text = "".join(f"{y} 2:{x[1]} 1:{x[0]}\n" for x, y in zip(X, Y, strict=True))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    run_cli("fit - -o m")
    assert_allclose(probsvm.load("m").w, probsvm.fit_map(X, Y).w, rtol=1e-5)


def test_sheet_option_selects_sheet(run_cli):
    with pd.ExcelWriter("people.xlsx") as writer:
        TABLE.to_excel(writer, sheet_name="train", index=False)
        TABLE.head(3).to_excel(writer, sheet_name="test", index=False)
    assert "The sheet 'train' is read" in run_cli("fit people.xlsx --target bought -o m")[1]
    assert len(parse_output(run_cli("predict m people.xlsx --sheet test"))) == 3


def test_labels_with_leading_zeros_stay_distinct(run_cli):
    TABLE.assign(bought=np.array(["007", "07"])[Y]).to_csv("people.csv", index=False)
    run_cli("fit people.csv --target bought --positive 007 -o m")
    assert probsvm.load("m").pos_label == "007"
    assert run_cli("predict m people.csv")[0].startswith("prediction,p(007),p(07)\n")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_serial_numbers_and_dates_are_not_interchanged_at_prediction(run_cli, suffix):
    serials = 45300 + np.round(30 * X[:, 0]).astype(int)
    dates = pd.to_datetime(serials, unit="D", origin="1899-12-30")
    for name, column in {"dates": dates, "serials": serials}.items():
        table = pd.DataFrame({"day": column, "y": Y})
        (table.to_csv if suffix == "csv" else table.to_excel)(f"{name}.{suffix}", index=False)
        run_cli(f"fit {name}.{suffix} --target y -o {name}")
    assert "must contain dates" in run_cli(f"predict dates serials.{suffix}", status=1)[1]
    assert "must contain numbers" in run_cli(f"predict serials dates.{suffix}", status=1)[1]
    assert_allclose(
        parse_output(run_cli(f"predict serials serials.{suffix}")),
        parse_output(run_cli(f"predict dates dates.{suffix}")),
        atol=1e-6,
    )


def test_parquet_column_of_lists_prints_one_line(run_cli):
    TABLE.assign(tags=[[1, 2]] * len(TABLE)).to_parquet("people.parquet")
    _, err = run_cli("fit people.parquet --target bought", status=1)
    assert err.splitlines()[-1].startswith("probsvm: error: Column 'tags' must contain numbers")


@pytest.mark.parametrize("model", ["generative", "bayesian"])
def test_no_robust_uses_outlier_as_given(run_cli, model):
    rows = TABLE[["size"]].copy()
    rows.loc[0, "size"] = 1e4
    rows.assign(y=Y).to_csv("a.csv", index=False)
    fit = probsvm.fit_map(rows, Y, robust=False)
    if model == "bayesian":
        fit = probsvm.BayesianSVC(robust=False).fit(rows, Y)
    for flag, is_equal in [("--no-robust", True), ("", False)]:
        run_cli(f"fit a.csv --target y --model {model} {flag} -o m")
        probabilities = probsvm.load("m").predict_proba(rows)
        assert np.allclose(probabilities, fit.predict_proba(rows)) == is_equal
