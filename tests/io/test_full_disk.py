"""Files that belong together are replaced together, wherever the disk fills up."""

import builtins
import errno
import io
import os

import numpy as np
import pytest
from reference_subspace import speaker_vectors

import fastem


def plda(seed):
    return fastem.PLDA(lda=3, normalize_length=True).fit(*speaker_vectors(seed=seed))


def write_archive(folder, seed):
    entries = {f"utt{i}": np.full((3 + seed, 2), 1.0 * i) for i in range(3)}
    fastem.io.write_archive(folder / "feats.ark", entries, scp=folder / "feats.scp")


def write_plda(folder, seed):
    fastem.io.write_plda(folder / "plda", plda(seed), transform=folder / "transform.mat")


def write_pyannote_plda(folder, seed):
    fastem.io.write_pyannote_plda(folder, plda(seed))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Disk:
    """Notes each operation on a new file, and fails the one with a given number."""

    def __init__(self, patch, failing=None):
        self.failing, self.operations = failing, []
        real_open = open

        class File(io.BufferedWriter):
            write = self.watched("write", io.BufferedWriter.write)
            flush = self.watched("flush", io.BufferedWriter.flush)

        def opened(path, mode="r", *more, **options):
            if mode == "xb":
                return File(io.FileIO(os.fspath(path), mode))
            return real_open(path, mode, *more, **options)

        patch.setattr(builtins, "open", opened)
        patch.setattr(os, "fsync", self.watched("fsync", lambda _: None))
        patch.setattr(os, "replace", self.watched("replace", os.replace))

    def watched(self, name, function):
        def call(*arguments):
            self.operations.append(name)
            if len(self.operations) - 1 == self.failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return function(*arguments)

        return call


@pytest.mark.parametrize("has_old_files", [True, False])
@pytest.mark.parametrize("write", [write_archive, write_plda, write_pyannote_plda])
def test_a_failure_anywhere_leaves_what_was_there(write, has_old_files, tmp_path, monkeypatch):
    trial, folder = tmp_path / "trial", tmp_path / "folder"
    trial.mkdir()
    folder.mkdir()
    with monkeypatch.context() as patch:
        operations = Disk(patch).operations
        write(trial, 1)
    if has_old_files:
        write(folder, 0)
    before = contents(folder)

    for failing in [n for n, name in enumerate(operations) if name != "replace"]:
        with monkeypatch.context() as patch:
            Disk(patch, failing)
            with pytest.raises(OSError) as error:
                write(folder, 1)
        assert contents(folder) == before, f"after {operations[failing]} {failing}"
        assert error.value.errno == errno.ENOSPC
        assert os.path.basename(error.value.filename) in contents(trial)

    assert operations.count("fsync") == 2
    assert operations[-2:] == ["replace", "replace"]
    write(folder, 1)
    assert contents(folder).keys() == contents(trial).keys()
    assert not contents(folder).items() & before.items()


def test_a_second_file_that_cannot_be_made_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"feats\.scp"):
        fastem.io.write_archive(tmp_path / "a.ark", {}, scp=tmp_path / "no" / "feats.scp")
    assert not contents(tmp_path)


def test_a_mistake_is_not_hidden_by_a_failure_to_close(tmp_path, monkeypatch):
    Disk(monkeypatch, failing=2)  # the flush on closing, after the two writes of the first entry
    with pytest.raises(ValueError, match="twice"):
        fastem.io.write_archive(tmp_path / "a.ark", [("a", [1.0]), ("a", [2.0])])
    assert not contents(tmp_path)
