"""What a file may hold: each class's declared attributes, under keys that cannot collide."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest
from cases import CASES
from composites import wrappings
from numpy.testing import assert_array_equal
from released.saved import CASES as FILES

import fastem
from fastem.exceptions import ModelFileError
from fastem.storage.files import Storable

SNAPSHOT = Path(__file__).with_name("schemas.json")


def schemas():
    for module in pkgutil.walk_packages(fastem.__path__, "fastem."):
        if not module.name.startswith(("fastem._", "fastem.plot", "fastem.cli")):
            importlib.import_module(module.name)
    ours = {name: kind for name, kind in Storable._classes.items() if kind._has_schema}
    concrete = (name for name in sorted(ours) if not inspect.isabstract(ours[name]))
    return {name: " ".join(sorted(ours[name]._schema())) for name in concrete}


def header(path):
    with np.load(path) as archive:
        return json.loads(archive["fastem"].item())


def rewrite(path, content):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **{**arrays, "fastem": json.dumps(content)})


def undeclared(node):
    """Yield the attributes in a header that are outside their class's schema."""
    if isinstance(node, dict) and isinstance(node.get("object"), list):
        name, _, *added = node["object"]
        yield from (f"{name}.{key}" for own in added for key in own)
    for child in node.values() if isinstance(node, dict) else node if type(node) is list else ():
        yield from undeclared(child)


def test_the_schemas_are_the_recorded_ones():
    """An attribute that is renamed or dropped needs a migration for the files that hold it.

    To record the schemas: ``PYTHONPATH=tests python tests/em/test_schema.py``.
    """
    assert schemas() == json.loads(SNAPSHOT.read_text())


def test_no_two_classes_are_stored_under_one_name():
    def descendants(kind):
        return {kind}.union(*map(descendants, kind.__subclasses__()))

    schemas()
    ours = [kind for kind in descendants(Storable) - {Storable} if kind._has_schema]
    assert {Storable._classes[kind._stored_name()] for kind in ours} == set(ours)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.parametrize("name", [name for name in FILES if name != "added-attributes"])
def test_every_kind_of_file_holds_only_what_is_declared(name, tmp_path):
    FILES[name].write(tmp_path)
    paths = [path for path in tmp_path.rglob("*") if path.read_bytes()[:2] == b"PK"]
    assert paths and not [found for path in paths for found in undeclared(header(path))]


@pytest.mark.parametrize("name", CASES)
def test_a_checkpoint_holds_only_what_is_declared(name, tmp_path):
    case = CASES[name]
    model = case.poor_model(n_iter=3).fit(*case.arguments(case.data()), checkpoint=tmp_path / "a")
    model.save(tmp_path / "b")
    assert not list(undeclared([header(tmp_path / "a"), header(tmp_path / "b")]))


@pytest.mark.parametrize("case", wrappings(layers=["MN"]), ids=str)
def test_a_composite_holds_only_what_is_declared(case, tmp_path):
    case.model(frozen="components").fit(case.data()).save(tmp_path / "model")
    assert not list(undeclared(header(tmp_path / "model")))


def test_what_a_user_added_is_stored_apart_and_comes_back(tmp_path):
    model = fastem.GaussianMixture()
    model.note = "mine"
    model.save(tmp_path / "model")
    assert list(undeclared(header(tmp_path / "model"))) == ["GaussianMixture.note"]
    assert fastem.load(tmp_path / "model").note == "mine"


@pytest.mark.parametrize(("old", "new"), [("weights_", "shares_"), ("rates", "lambdas")])
def test_an_unknown_attribute_is_refused(old, new, tmp_path):
    CASES["Mixture-Poisson"].true_model().save(path := tmp_path / "model.npz")
    rewrite(path, json.loads(json.dumps(header(path)).replace(f'"{old}":', f'"{new}":')))
    with pytest.raises(ModelFileError, match=f"attribute '{new}', which is unknown"):
        fastem.load(path)


@pytest.mark.parametrize(
    "keys",
    [
        ["a.b", ("a", "b")],
        ["a b", "a_b", "a/b", "a\\b", "a\0b"],
        ["é", "è", "_"],
        ["a b", "a-2", "a_b", "a_b-2", "a_b-3"],
        ["a", "A", "a.npy"],
        [1, "1", 1.5, None, "null"],
        ["fastem", "array", "dict", "object", ""],
    ],
    ids=range(7),
)
def test_no_key_overwrites_another(keys, tmp_path):
    model = fastem.GaussianMixture()
    model.notes = {}
    for i, key in enumerate(keys):
        is_nested = isinstance(key, tuple)
        model.notes[key[0] if is_nested else key] = (
            {key[1]: np.array([i])} if is_nested else np.array([i])
        )
    model.save(tmp_path / "model")
    notes = fastem.load(tmp_path / "model").notes
    assert list(notes) == list(model.notes)
    found = [note["b"] if isinstance(note, dict) else note for note in notes.values()]
    assert_array_equal(np.concatenate(found), range(len(keys)))


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(schemas(), indent=1) + "\n")
