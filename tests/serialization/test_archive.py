import json
import zipfile
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import probsvm
from probsvm.serialization import archive
from probsvm.serialization.archive import load, save
from tests.serialization import models
from tests.serialization.models import FUNCTIONS, MODELS, compute_outputs, fit_model

FORMAT_1 = Path(__file__).parent / "format1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.model"


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_predicts_bit_for_bit(name, path):
    save(fit_model(name), path)
    loaded, first = load(path, **FUNCTIONS), path.read_bytes()
    assert type(loaded) is type(fit_model(name))
    expected = compute_outputs(name, fit_model(name))
    assert expected
    for method, result in compute_outputs(name, loaded).items():
        assert_array_equal(result, expected[method], strict=True)
    save(loaded, path)
    assert path.read_bytes() == first


def test_every_exported_estimator_and_fit_result_is_tested():
    exports = [getattr(probsvm, name) for name in probsvm.__all__]
    estimators = {cls for cls in exports if isinstance(cls, type) and hasattr(cls, "fit")}
    fits = [
        getattr(probsvm, n) for n in probsvm.__all__ if n.startswith(("fit_", "select_", "svm_p"))
    ]
    results = {get_type_hints(function)["return"] for function in fits}
    assert estimators | results == {type(fit_model(name)) for name in MODELS}


@pytest.mark.parametrize("file", sorted(FORMAT_1.glob("*.model")), ids=lambda file: file.stem)
def test_format_1_file_predicts_as_when_saved(file):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())[file.stem]
    results = compute_outputs(file.stem, load(file, **FUNCTIONS))
    for method, values in expected.items():
        if results[method].dtype.kind == "f":
            assert_allclose(results[method], values, rtol=1e-6, atol=1e-9)
        else:
            assert results[method].tolist() == values


def test_every_model_type_of_format_1_has_a_fixture():
    # Format 1 cannot store a CMLFit.
    assert {file.stem for file in FORMAT_1.glob("*.model")} == set(MODELS) - {"cml"}


def test_a_loaded_fit_keeps_its_summary_priors_and_samples(path):
    fit = fit_model("generative")
    save(fit, path)
    loaded = load(path)
    assert repr(loaded) == repr(fit)
    first, second = (probsvm.sample_dataset(source, 5, seed=0)[0] for source in (fit, loaded))
    assert first.equals(second)


@pytest.mark.parametrize(
    ("name", "argument"), [("generative_own_h", "log_h"), ("bayesian_own_kernel", "kernel")]
)
def test_load_requires_the_user_defined_function(name, argument, path):
    save(fit_model(name), path)
    with pytest.raises(ValueError, match=rf"Pass it in Python: load\(path, {argument}="):
        load(path)


def test_parameters_round_trip_and_an_unsaved_splitter_raises_on_refit(path):
    save(fit_model("svc"), path)
    loaded = load(path)
    assert loaded.class_weight == {"no": 2}
    with pytest.raises((TypeError, ValueError), match=r"NotSaved\(was=.KFold"):
        clone(loaded).fit(models.X, models.TEXT_LABELS)
    save(probsvm.ProbabilisticSVC(C=np.float32(2), cv=4).fit(models.X, models.Y), path)
    assert load(path).get_params() == probsvm.ProbabilisticSVC(C=2, cv=4).get_params()


def test_unfitted_estimator_raises_and_preserves_the_existing_file(path):
    save(fit_model("svc"), path)
    content = path.read_bytes()
    with pytest.raises(NotFittedError, match="Call fit before save"):
        save(clone(fit_model("svc")), path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "fit",
    [
        probsvm.fit_map,
        lambda X, y: probsvm.fit_svm(X, y, C=1.0),
        lambda X, y: probsvm.BayesianSVC().fit(X, y),
        lambda X, y: probsvm.ProbabilisticSVC(C=1.0).fit(X, y),
    ],
)
def test_string_dtype_labels_round_trip(fit, path):
    labels = np.array(["no", "sí, más de dieciséis bytes"], np.dtypes.StringDType())
    model = fit(models.X, labels[(models.X[:, 0] > np.median(models.X[:, 0])).astype(int)])
    save(model, path)
    predictions = load(path).predict(models.X)
    assert_array_equal(predictions, model.predict(models.X), strict=True)
    assert set(predictions.tolist()) == set(labels.tolist())


@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u8", ">f4", "f8", "U3", "M8[D]"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.booleans(),
)
def test_arrays_keep_their_bytes_and_memory_order(tmp_path_factory, array, transpose):
    path = tmp_path_factory.getbasetemp() / "array.model"
    array = array.T if transpose else array
    save(array, path)
    loaded = load(path)
    assert (loaded.dtype, loaded.shape) == (array.dtype, array.shape)
    assert (loaded.tobytes(), np.isfortran(loaded)) == (array.tobytes(), np.isfortran(array))


def test_estimator_whose_fit_failed_cannot_be_saved(path):
    model = probsvm.BayesianSVC()
    with pytest.raises(ValueError, match="one class"):
        model.fit(models.X, np.ones(len(models.X)))
    with pytest.raises(NotFittedError):
        save(model, path)


def test_failed_save_preserves_the_existing_file(path, monkeypatch):
    path.write_text("old")
    with pytest.raises(TypeError, match="Cannot save a LinearRegression"):
        save(LinearRegression(), path)

    def raise_disk_full(*_):
        raise OSError("disk full")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", raise_disk_full)
    with pytest.raises(OSError, match="disk full"):
        save(fit_model("svm"), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def write_archive(path, model, members=(), version=1, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        file.writestr("probsvm.json", json.dumps({"format": version, "model": model}))
        for i, member in enumerate(members):
            file.writestr(str(i), member)


def build_array_node(member, dtype, shape):
    return {"is": "array", "member": str(member), "dtype": dtype, "shape": shape, "order": "C"}


def build_object_node(name, **fields):
    return {"is": "object", "class": name, "fields": fields}


CSR = {
    "is": "csr_array",
    "shape": [1, 2],
    "parts": [
        build_array_node(0, "f8", [1]),
        build_array_node(1, "i4", [1]),
        build_array_node(2, "i4", [2]),
    ],
}


@pytest.mark.parametrize(
    ("model", "members", "message"),
    [
        (build_object_node("collections.Counter"), [], "unknown class 'collections.Counter'"),
        (build_object_node("BayesianSVC", _fit=1), [], "replace a method"),
        (build_object_node("BayesianSVC", predict=1), [], "unexpected keyword"),
        (build_object_node("Gaussian", scale=-1), [], "scale must be positive"),
        (build_array_node(0, "O", [1]), [bytes(8)], "arrays of object"),
        (build_array_node(0, "f8", [10**12]), [bytes(8)], "cannot reshape"),
        (build_array_node(0, "f8", [1]), [], "damaged"),
        (CSR, [bytes(8), np.int32([9]).tobytes(), np.int32([0, 1]).tobytes()], "must be < 2"),
        ({"is": "pickle"}, [], "unknown type"),
    ],
)
def test_malformed_file_raises(path, model, members, message):
    write_archive(path, model, members)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_newer_compressed_or_oversized_file_raises(path, monkeypatch):
    write_archive(path, None, version=3)
    with pytest.raises(ValueError, match=r"has format 3.*Upgrade probsvm"):
        load(path)
    write_archive(path, None, [bytes(10**6)], compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed members"):
        load(path)
    write_archive(path, "x" * 100)
    monkeypatch.setattr(archive, "MAX_DESCRIPTION_BYTES", 99)
    with pytest.raises(ValueError, match="description exceeds"):
        load(path)


def test_truncated_or_corrupted_file_raises_or_loads_intact(path):
    save(fit_model("svm"), path)
    content, expected = path.read_bytes(), fit_model("svm").w
    for end in range(0, len(content), 23):
        path.write_bytes(content[:end])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)
    error_count = 0
    for index in range(0, len(content), 3):
        path.write_bytes(content[:index] + bytes([content[index] ^ 0x41]) + content[index + 1 :])
        try:
            assert_array_equal(load(path).w, expected)
        except ValueError:
            error_count += 1
    assert error_count > len(content) / 6
