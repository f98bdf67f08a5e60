"""Converting the header of a format 1 file to format 2.

Estimators, statistics and priors are stored in the same way in both. The formats differ in the
models inside a checkpoint, and in how a composite emission records its frozen parameters.
"""

from typing import Any

Members = dict[str, Any]


def from_format_1(node: Any) -> Any:
    """Return a value of the header with all the objects in it migrated."""
    match node:
        case {"object": [name, members]} | {"record": [_, name, members]}:
            members = {key: from_format_1(value) for key, value in members.items()}
            return _object(name, members) if name not in MIGRATIONS else MIGRATIONS[name](members)
        case {"dict": members}:
            return {"dict": {key: from_format_1(value) for key, value in members.items()}}
        case {"list": items} | {"tuple": items}:
            return {kind: list(map(from_format_1, items)) for kind in node}
    return node


def _object(name: str, members: Members) -> Members:
    return {"object": [name, members]}


def _only(members: Members, *names: str) -> Members:
    return {name: members[name] for name in names}


def _composite(name: str, members: Members, *own: str) -> Members:
    """Drop a composite's frozen masks for its children's parameters, as the children have them."""
    masks = members.pop("frozen", {"dict": {}})["dict"]
    return _object(name, members | {"frozen": {"dict": _only(masks, *masks.keys() & own)}})


def _model(name: str, old: Members, hidden: Members, *own: str) -> Members:
    hidden["object"][1]["frozen"] = old["frozen"] or {"dict": {}}
    return _object(name, {"hidden": hidden, **_only(old, "emission", "groups", *own)})


def _weights(old: Members, **priors: Members) -> Members:
    return _object("Weights", {"weights": old["weights"], "priors": {"dict": priors}})


def _chain(old: Members, **priors: Members) -> Members:
    chain = old["chain"]["object"][1]
    members = {"startprob": chain["start"], "transmat": chain["transitions"]}
    members["endprob" if chain["models_length"] else "may_end"] = chain["end"]
    members |= _only(chain, "arcs", "models_length") | _only(old, "is_stationary", "topology")
    return _object("Chain", members | {"priors": {"dict": priors}})


def _posterior(point: Members, old: Members, **fields: tuple[str, str]) -> Members:
    """Return a `Posterior`. `fields` gives the old names of each prior and its posterior."""
    priors, beliefs = (
        {"dict": {name: old[own[i]] for name, own in fields.items()}} for i in (0, 1)
    )
    return _object("Posterior", {"point": point, "priors": priors, "beliefs": beliefs})


def _mixture(old: Members) -> Members:
    return _model("MixtureModel", old, _weights(old, weights=old["weights_prior"]), "top_n")


def _hmm(old: Members) -> Members:
    chain = _chain(old, startprob=old["start_prior"], transmat=old["transition_prior"])
    return _model("HMMModel", old, chain, "best_path_only")


def _variational_mixture(old: Members) -> Members:
    hidden = _posterior(_weights(old), old, weights=("proportions_prior", "proportions"))
    return _model("MixtureModel", old, hidden)


def _variational_hmm(old: Members) -> Members:
    start, moves = ("start_prior", "start_posterior"), ("transition_prior", "transition_posterior")
    return _model("HMMModel", old, _posterior(_chain(old), old, startprob=start, transmat=moves))


def _fit_state(old: Members) -> Members:
    """Keep each run's parameters and history. Its acceleration starts afresh."""
    for record in filter(None, (old["climb"], old["best"])):
        run = record["dict"]
        kept = _only(run, "origin", "history", "n_passes", "converged")
        record["dict"] = kept | {"accelerator": run["_accelerator"]}
    return _object("FitState", {"run": old.pop("climb"), **old})


MIGRATIONS = {
    "Product": lambda old: _composite("Product", old),
    "MixtureOf": lambda old: _composite("MixtureOf", old, "weights"),
    "MixtureModel": _mixture,
    "HMMModel": _hmm,
    "VariationalMixtureModel": _variational_mixture,
    "VariationalHMMModel": _variational_hmm,
    "Subspace": lambda old: _object("Subspace", _only(old, "loadings", "noise")),
    "Accelerator": lambda old: _object("Accelerator", {}),
    "FitState": _fit_state,
}
