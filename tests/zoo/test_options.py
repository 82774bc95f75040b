import numpy as np
import pytest

import bearingbench as bb
from bearingbench.zoo.options import parse_settings, resolve_options
from bearingbench.zoo.registry import model_entry


def resolved(setting):
    (name, options), *_ = parse_settings([setting]).items()
    return resolve_options(model_entry(name), options)


@pytest.mark.parametrize(
    ("setting", "options"),
    [
        ("mdw-mamba.depth=2", {"depth": 2}),
        ("mdw-mamba.depth=4", {}),
        ("mdw-mamba.mom-conv=False", {"mom_conv": False}),
        ("mdw-mamba.mixer=none", {"mixer": "none"}),
        ("mdw-mamba.channels=raw", {"channels": ["raw"]}),
        ("mdw-mamba.channels=raw, mean", {"channels": ["raw", "mean"]}),
        ("mdw-mamba.channels=('raw','mean','median')", {}),
        ("mom-masa-lstm.dilations=[1,2,3,4]", {"dilations": [1, 2, 3, 4]}),
        ("wdcnn.learning_rate=1e-2", {"learning_rate": 0.01}),
    ],
)
def test_settings_become_canonical_options(setting, options):
    assert resolved(setting) == options


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("depth=2", "MODEL.OPTION=VALUE"),
        ("mdw-mambo.depth=2", "Did you mean 'mdw-mamba'"),
        ("mdw-mamba.dept=2", "Did you mean 'depth'"),
        ("mdw-mamba.depth=deep", "like its default, 4"),
        ("mdw-mamba.dwt=no", "like its default, True"),
        ("wdcnn.num_classes=3", "Unknown wdcnn option"),
        ("wdcnn.learning_rate=fast", "must be a number"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(bb.UserError, match=message):
        resolved(setting)


def test_none_reaches_a_builder_whose_default_is_text():
    bb.register_model("mine")(lambda norm="batch": None)
    assert resolve_options(model_entry("mine"), {"norm": None}) == {"norm": None}
    assert resolved("mine.norm=None") == {"norm": None}


def test_numpy_numbers_are_numbers():
    options = {"depth": np.int64(2), "learning_rate": np.float64(0.01)}
    assert resolve_options(model_entry("mdw-mamba"), options) == {"depth": 2, "learning_rate": 0.01}
