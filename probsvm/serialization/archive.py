"""Saved models: a ZIP file that contains one JSON description and the bytes of each array.

Loading executes nothing from the file, which can only select among the classes with a schema.
"""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from probsvm.serialization.codec import Decoder, Encoder
from probsvm.serialization.migrations import FORMAT_VERSION, migrate_node
from probsvm.serialization.schemas import MissingCodeError
from probsvm.utils.files import write_atomically

MAX_DESCRIPTION_BYTES = 2**27
_DESCRIPTION_MEMBER = "probsvm.json"
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, ArithmeticError, AttributeError, EOFError, LookupError),
    *(OSError, RuntimeError, TypeError, ValueError),
)
"""The exceptions that a malformed description or an invalid ZIP file can cause."""


def save(obj: Any, path: str | Path) -> None:
    """Save a fit or a fitted estimator. The file is replaced atomically.

    A user-defined function (`Radial(log_h)`, or a kernel) is not saved: `load` takes it again.

    Parameters
    ----------
    obj : Fit, SVMFit, SVMPath, Selection or estimator
        The model to save.
    path : str or Path
        The output file. Its directory must exist.

    Returns
    -------
    None

    Raises
    ------
    NotFittedError
        If `obj` is an estimator that is not fitted. An existing file is left unchanged.

    Examples
    --------
    >>> ps.save(ps.fit_svm([[0.0], [2.0]], ["no", "yes"], C=10), "svm.model")
    """
    encoder = Encoder()
    description = json.dumps({"format": FORMAT_VERSION, "model": encoder.encode(obj)}).encode()
    if hasattr(obj, "fit"):
        # Deferred, because importing scikit-learn is slow, and only estimators need it.
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(obj, msg="This %(name)s is not fitted. Call fit before save.")
    if len(description) > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"The model's names and labels exceed {MAX_DESCRIPTION_BYTES:,} bytes.")
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, data in [(_DESCRIPTION_MEMBER, description), *enumerate(encoder.buffers)]:
            # A bare ZipInfo has a fixed timestamp, so equal models give identical files.
            archive.writestr(zipfile.ZipInfo(str(name)), data)


def load(
    path: str | Path,
    *,
    log_h: Callable[..., Any] | None = None,
    kernel: Callable[..., Any] | None = None,
) -> Any:
    """Load a model that `save` wrote, in this or any earlier version.

    Parameters
    ----------
    path : str or Path
        The saved file.
    log_h, kernel : callable, optional
        The user-defined function that the model was fitted with, if any.

    Returns
    -------
    Fit, SVMFit, SVMPath, Selection or estimator
        The model, which predicts exactly as it did when it was saved.

    Examples
    --------
    >>> ps.save(ps.fit_svm([[0.0], [2.0]], ["no", "yes"], C=10), "svm.model")
    >>> ps.load("svm.model").predict([[3.0]]).tolist()
    ['yes']
    """
    with Path(path).open("rb") as file:
        try:
            members = _read_members(zipfile.ZipFile(file), Path(path).stat().st_size)
            description = json.loads(members[_DESCRIPTION_MEMBER])
            if (version := description["format"]) <= FORMAT_VERSION:
                decoder = Decoder(members, {"log_h": log_h, "kernel": kernel})
                return decoder.decode(migrate_node(description["model"], version))
        except MissingCodeError as error:
            raise ValueError(f"{path}: {error}") from None
        except _CORRUPTION_ERRORS as error:
            raise ValueError(
                f"{path} is not a probsvm model, or is truncated or damaged ({error})."
            ) from None
    raise ValueError(
        f"{path} has format {version}, but this probsvm reads formats up to {FORMAT_VERSION}. "
        "Upgrade probsvm to load it."
    )


def _read_members(archive: zipfile.ZipFile, file_size: int) -> dict[str, bytes]:
    """Read all members, after checking that their total size is at most `file_size`."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed members")
    if sum(member.file_size for member in members) > file_size:
        raise ValueError("its members are larger than the file")
    if archive.getinfo(_DESCRIPTION_MEMBER).file_size > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"its description exceeds {MAX_DESCRIPTION_BYTES:,} bytes")
    return {member.filename: archive.read(member) for member in members}
