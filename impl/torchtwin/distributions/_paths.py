"""PyTorch's import paths, a module for each distribution, laid over our files, which hold a family each.

A class takes that path as its `__module__`, so pickles do not depend on how the files are cut.
"""

import importlib.machinery
import importlib.util
import re
import sys

from . import (
    _categorical,
    _compound,
    _counts,
    _derived,
    _gamma,
    _gaussian,
    _location_scale,
    _matrices,
    _relaxed,
    transforms,
)

_IRREGULAR = {
    "ExpRelaxedCategorical": "relaxed_categorical",
    "FisherSnedecor": "fishersnedecor",
    "LKJCholesky": "lkj_cholesky",
    "LogitRelaxedBernoulli": "relaxed_bernoulli",
    "LowRankMultivariateNormal": "lowrank_multivariate_normal",
    "OneHotCategoricalStraightThrough": "one_hot_categorical",
    "RelaxedOneHotCategorical": "relaxed_categorical",
    "StudentT": "studentT",
}


def _publish(cls: type) -> None:
    name = _IRREGULAR.get(cls.__name__) or re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__).lower()
    path = cls.__module__ = f"{__package__}.{name}"
    module = sys.modules.setdefault(path, importlib.util.module_from_spec(importlib.machinery.ModuleSpec(path, None)))
    setattr(module, cls.__name__, cls)
    setattr(sys.modules[path.rpartition(".")[0]], name, module)


for _family in (_categorical, _compound, _counts, _derived, _gamma, _gaussian, _location_scale, _matrices, _relaxed):
    for _name, _value in vars(_family).items():
        if isinstance(_value, type) and _value.__module__ == _family.__name__ and not _name.startswith("_"):
            _publish(_value)
for _name in (*transforms.__all__, "_InverseTransform"):
    if isinstance(_value := getattr(transforms, _name), type):
        _value.__module__ = transforms.__name__
