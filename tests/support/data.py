"""The shared data sets, which are kept beside the repository and not in it."""

import os

import pytest

from tests.support.template import ROOT

DATA = ROOT.parent / "shared" / "data"

needs_data = pytest.mark.skipif(
    not DATA.is_dir() and not os.environ.get("REQUIRE_EVERYTHING"), reason="../shared/data is not here"
)
