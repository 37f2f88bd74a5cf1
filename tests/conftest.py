import os

import pytest
from command import Sculler
from stub_cuda import with_stub_gpu
from toy_data import write_colours

# onnxruntime would report to its makers, and tests talk only to loopback.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# So would `datasets`, to count a download.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    # xdist's workers share one cache, so that what one has compiled serves the others.
    own = tmp_path_factory.getbasetemp()
    cache = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    cache.mkdir(exist_ok=True)
    return {
        "XDG_CACHE_HOME": str(cache),
        "HF_HUB_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "TPU_SKIP_MDS_QUERY": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        # Tests run side by side, and a thread that spins would hold up the others.
        "OMP_WAIT_POLICY": "passive",
    }


@pytest.fixture
def sculler(tmp_path, environment):
    """The command, run in the test's own folder."""
    return Sculler(tmp_path, environment)


@pytest.fixture
def gpu(sculler, tmp_path):
    return with_stub_gpu(sculler, tmp_path)


@pytest.fixture
def colours(tmp_path):
    return write_colours(tmp_path / "colours")


@pytest.fixture
def tiny(tmp_path, environment):
    """The same with the model `tiny`, from tests/cli/tiny."""
    return Sculler(tmp_path, environment, "tiny")
