import subprocess
import sys

from helpful.models.registry import REGRESSORS


def test_regressor_factories_pass_parameters():
    assert [factory(n_jobs=3).n_jobs for factory in REGRESSORS.values()] == [3] * 4
    assert REGRESSORS["hmm-lda"]().variant == "improved"
    assert REGRESSORS["hmm-lda-paper"]().variant == "paper"


def test_listing_regressors_does_not_import_numpy():
    code = "import sys, helpful.models.registry as r; print(*r.REGRESSORS, *sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "default" in names and "numpy" not in names
