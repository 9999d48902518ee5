import re

from probsvm.cli import main


def test_demo_recovers_parameters_and_saves_figures_without_warnings(tmp_path, capsys):
    assert main(["demo", "--figures", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert err == ""

    def extract_number(pattern):
        return float(re.search(pattern + r"\s+([\d.]+)", out)[1])

    assert abs(extract_number(r"tau\s+3\.000") - 3) < 0.4
    assert abs(extract_number(r"omega\s+0\.700") - 0.7) < 0.05
    assert extract_number("held-out error") < 0.06
    assert extract_number("held-out log-loss") < 0.13
    assert "for 'malignant'" in out
    assert "(0 divergences)" in out
    figures = list(tmp_path.glob("*.png"))
    assert len(figures) == 7
    assert all(str(path) in out for path in figures)
