import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from probsvm import compare_tables
from probsvm.diagnostics.tables.metrics import compute_marginal_distance, compute_proximity


def draw_table(seed, row_count=400):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=row_count)
    noisy = latent + 0.3 * rng.normal(size=(4, row_count))
    X = pd.DataFrame(
        {
            "amount": np.exp(noisy[0]),
            "age": pd.Series(noisy[1]).mask(rng.random(row_count) < 0.1),
            "city": np.array(["Oslo", "Lima", "Pune"])[np.digitize(noisy[2], [-0.5, 0.5])],
            "day": pd.Timestamp("2024-06-01", tz="UTC") + pd.to_timedelta(noisy[3], unit="D"),
            "member": rng.random(row_count) < 0.3,
        }
    )
    return X, np.where(latent > 0, "yes", "no")


REAL, HOLDOUT = draw_table(0), draw_table(1)
SMALL = draw_table(2, 20)


def test_copy_is_disclosed_and_has_full_fidelity():
    report = compare_tables(REAL, REAL, HOLDOUT)
    assert (report.proximity, report.copy_rate, report.holdout_copy_rate) == (1, 1, 0)
    assert (report.marginal_distance, report.utility_loss) == (0, 0)
    assert (report.out_of_range_count, report.unseen_level_count) == (0, 0)
    assert report.detection_auc == pytest.approx(0.5, abs=0.07)
    assert report.notes == ()


def test_independent_sample_is_ideal():
    report = compare_tables(REAL, draw_table(3), HOLDOUT)
    assert report.detection_auc == pytest.approx(0.5, abs=0.07)
    assert report.proximity == pytest.approx(0.5, abs=0.07)
    assert report.utility_loss == pytest.approx(0, abs=0.01)
    assert report.copy_rate == 0
    assert 0.01 < report.marginal_distance < 0.07


def test_shuffled_columns_keep_only_the_marginals():
    rng = np.random.default_rng(0)
    shuffled = REAL[0].apply(lambda column: column.sample(frac=1, random_state=rng).array)
    report = compare_tables(REAL, (shuffled, rng.permutation(REAL[1])), HOLDOUT)
    assert report.marginal_distance == 0
    assert report.detection_auc > 0.9
    assert report.utility_loss == pytest.approx(0.5, abs=0.2)


def test_metrics_that_need_holdout_say_so():
    report = compare_tables(REAL, REAL)
    assert np.isnan([report.utility_loss, report.proximity, report.holdout_copy_rate]).all()
    assert "holdout=(X, y)" in repr(report)
    assert "nan" not in repr(report)
    # Without grouped folds, each row would get the label of its duplicate, and the AUC be near 0.
    assert report.detection_auc == pytest.approx(0.5)


def test_invalid_cells_are_counted_by_column():
    real = pd.DataFrame({"fare": [1.0, 2, 3, 9], "term": [36, 36, 60, 60], "<b>": list("aabb")})
    synthetic = {
        "<b>": ["a", "c", None, "b"],
        "fare": [-1, 5, 10, np.nan],
        "term": [36, 48, 61, 60],
    }
    report = compare_tables((real, [0, 0, 1, 1]), (synthetic, [0, 2, 1, 1]))
    assert report.columns["out_of_range_count"].to_dict() == {
        "fare": 2,
        "term": 1,
        "<b>": 0,
        "y": 0,
    }
    assert report.columns["unseen_level_count"].to_dict() == {
        "fare": 1,
        "term": 1,
        "<b>": 2,
        "y": 1,
    }
    assert (report.out_of_range_count, report.unseen_level_count) == (3, 5)
    assert report.columns.loc["<b>", "marginal_distance"] == 0.5
    assert "&lt;b&gt;" in report._repr_html_()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: X.to_numpy(),
        lambda X: X.convert_dtypes(),
        lambda X: X.astype({"city": "category", "member": int}).iloc[:, ::-1],
        lambda X: X.assign(day=X["day"].dt.tz_convert("Asia/Tokyo")),
    ],
)
def test_equal_values_match_in_any_container(convert):
    X = SMALL[0].assign(day=SMALL[0]["day"].dt.floor("s"))
    assert compare_tables((X, SMALL[1]), (convert(X), SMALL[1])).copy_rate == 1


def test_columns_absent_from_the_synthetic_table_are_skipped():
    report = compare_tables((SMALL[0].assign(key=range(20)), SMALL[1]), SMALL, SMALL)
    assert report.copy_rate == 1
    assert "'key'" in report.notes[0]


def test_many_levels_an_empty_column_and_a_lost_class_are_accepted():
    X = pd.DataFrame({"code": [f"c{i}" for i in range(400)], "empty": np.nan, "x": range(400)})
    y = np.arange(400) // 200
    report = compare_tables((X, y), (X, 0 * y), (X, y))
    assert report.utility_loss == pytest.approx(0.5, abs=0.01)


def test_numeric_target_has_no_utility_loss():
    pair = SMALL[0].loc[list(range(20)) * 2].reset_index(drop=True), np.arange(40.0)
    report = compare_tables(pair, pair, pair)
    assert np.isnan(report.utility_loss)
    assert "classes" in report.notes[-1]


@pytest.mark.parametrize("decimals", [0, 8])
def test_proximity_of_independent_rows_is_half_for_unequal_sizes_and_ties(decimals):
    rows = np.random.default_rng(0).normal(size=(6000, 3)).round(decimals)
    proximity = compute_proximity(rows[:3000], rows[3000:4000], rows[4000:], np.zeros(3, bool))
    assert proximity == pytest.approx(0.5, abs=0.04)


@given(*[st.lists(st.integers(-5, 5), min_size=2, max_size=30)] * 2)
def test_marginal_distance_matches_scipy(first, second):
    expected = stats.ks_2samp(first, second, method="asymp").statistic
    distance = compute_marginal_distance(np.array(first, float), np.array(second, float), False)
    assert distance == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("synthetic", "error", "message"),
    [
        (SMALL[0], TypeError, r"synthetic must be a pair \(X, y\)"),
        ((SMALL[0], SMALL[1][:5]), ValueError, "In synthetic: X has 20 rows but y has 5"),
        ((SMALL[0].assign(extra=1), SMALL[1]), ValueError, "that real lacks: 'extra'"),
        ((np.zeros((20, 2)), SMALL[1]), ValueError, "has 2 columns, but that of real has 5"),
        ((sparse.eye_array(20), SMALL[1]), ValueError, "dense array"),
        ((SMALL[0].assign(amount="many"), SMALL[1]), ValueError, "'amount' must contain numbers"),
    ],
)
def test_invalid_input_raises(synthetic, error, message):
    with pytest.raises(error, match=message):
        compare_tables(SMALL, synthetic)
