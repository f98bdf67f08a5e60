"""Model files."""

import errno
import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from synthetic import blobs, state

import fastem
from fastem.exceptions import ModelFileError

X = blobs([[0, 0], [8, 8]], 30)[0]


@pytest.fixture
def model():
    return fastem.GaussianMixture(2, random_state=0).fit(pd.DataFrame(X, columns=["a", "é"]))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def contents(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def edit_header(path, edit):
    arrays = contents(path)
    np.savez(path, **{**arrays, "fastem": edit(arrays["fastem"].item())})


def test_a_file_holds_plain_arrays_and_a_version(model, path):
    arrays = contents(path)
    assert all(array.dtype.kind in "fiubU" for array in arrays.values())
    assert json.loads(arrays["fastem"].item())["version"] == 2
    assert state(fastem.load(path)) == state(model)


def test_the_name_is_used_as_it_is_given(model, tmp_path):
    model.save(str(tmp_path / "ubm"))
    assert os.listdir(tmp_path) == ["ubm"]


@pytest.mark.parametrize("seed", [np.random.RandomState(1), np.random.default_rng(1), np.int8(1)])
def test_a_random_state_continues_where_it_was(model, path, seed):
    model.set_params(random_state=seed).sample(3)
    model.save(path)
    assert state(fastem.load(path).sample(5)) == state(model.sample(5))


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(model, path, failure, monkeypatch):
    def write_a_little(file, array):
        file.write(b"PK")
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", write_a_little)
    with pytest.raises(type(failure)):
        model.save(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_what_is_not_plain_data_is_refused(model, path):
    model.note = print
    with pytest.raises(TypeError, match="note"):
        model.save(path)
    assert not hasattr(fastem.load(path), "note")


def test_saving_keeps_links_and_permissions(model, path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    model.set_params(n_init=5).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert fastem.load(path).n_init == 5


def test_missing_files_and_folders_are_named(model, tmp_path):
    for use in (fastem.load, model.save):
        with pytest.raises(FileNotFoundError, match=r"absent.model\.npz"):
            use(tmp_path / "absent" / "model.npz")


def test_a_truncated_file(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ModelFileError, match=r"model\.npz' is (damaged|not a fastem)"):
            fastem.load(path)


def test_a_changed_byte_is_noticed_or_harmless(model, path):
    whole, n_noticed = path.read_bytes(), 0
    places = range(0, len(whole), 53)
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert state(fastem.load(path)) == state(model)
        except ModelFileError:
            n_noticed += 1
    assert n_noticed > 0.8 * len(places)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"a,b\n1,2\n"),
        lambda file: pickle.dump(fastem.GaussianMixture(), file),
        lambda file: np.save(file, X),
        lambda file: np.savez(file, means=X),
    ],
    ids=["text", "pickle", "npy", "npz"],
)
def test_a_foreign_file(path, write):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ModelFileError, match="is not a fastem file"):
        fastem.load(path)


def test_a_pickled_array_inside_is_refused(path):
    np.savez(path, **{**contents(path), "content.means_": X.astype(object)})
    with pytest.raises(ModelFileError, match="damaged"):
        fastem.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "version 3, newer .* upgrade"),
        ("GaussianMixture", "FutureMixture", "FutureMixture, which is unknown"),
    ],
)
def test_a_newer_file(path, old, new, message):
    edit_header(path, lambda header: header.replace(old, new))
    with pytest.raises(ModelFileError, match=message):
        fastem.load(path)


def test_a_setting_that_an_older_file_lacks_gets_its_default(model, path):
    edit_header(path, lambda header: header.replace('"accelerate": true, ', ""))
    assert "accelerate" not in contents(path)["fastem"].item()
    assert state(fastem.load(path)) == state(model)
