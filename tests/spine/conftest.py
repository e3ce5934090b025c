import numpy as np
import pandas as pd
import pytest
import toy

from fedapps.catalog import catalog


@pytest.fixture(autouse=True)
def toy_strategy(monkeypatch):
    monkeypatch.setitem(catalog(), "toy", toy.ENTRY)
    monkeypatch.setattr(toy, "calls", [])
    monkeypatch.setattr(toy, "failing", set())


@pytest.fixture
def frames():
    rng = np.random.default_rng(0)
    return {
        name: pd.DataFrame(rng.normal(size=(40, 2)), columns=["dose", "pulse"])
        for name in ("east", "north", "south")
    }


@pytest.fixture
def data(frames, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder
