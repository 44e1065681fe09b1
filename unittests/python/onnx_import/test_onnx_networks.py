"""Exported networks with open sizes. unittests/exports/ has the slow exports."""

import pytest

from exported_networks import check_export, networks

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_by_torchscript(name, tmp_path):
    check_export(name, False, tmp_path)


@pytest.mark.parametrize("name", ["detector", "unet", "super_resolution", "lraspp", "mobilevit"])
def test_by_dynamo(name, tmp_path):
    check_export(name, True, tmp_path)
