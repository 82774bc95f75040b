import pytest
from official_layouts import WRITERS


@pytest.fixture(scope="session")
def layouts(tmp_path_factory):
    """Writes a dataset's fixture on first use, and gives the data folder and that dataset's markers."""
    folder, markers = tmp_path_factory.mktemp("data"), {}

    def written(dataset):
        if dataset not in markers:
            markers[dataset] = WRITERS[dataset](folder / dataset)
        return folder, markers[dataset]

    return written
