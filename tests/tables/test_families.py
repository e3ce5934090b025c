"""Each family gives the same result when every site saves its file in another way."""

import numpy as np
import pandas as pd
import pytest

import fedapps

ROWS = 400
SITES = ("east", "north", "south", "west")


def as_in_germany(frame, path):
    text = frame.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M")
    path.with_suffix(".csv").write_bytes(f"Übersicht\r\n\r\n{text}".encode("cp1252"))


def as_unicode_text(frame, path):
    words = {name: frame[name].str.upper() for name in ("ward", "label") if name in frame}
    shouted = frame.assign(**words).iloc[:, ::-1]
    text = shouted.to_csv(sep="\t", index=False, date_format="%m/%d/%Y %I:%M %p")
    path.with_suffix(".txt").write_bytes(f"{text}\t\t\n\n".encode("utf-16"))


def as_workbook(frame, path):
    frame.to_excel(path.with_suffix(".xlsx"), index=False, startrow=2, startcol=1)


def as_parquet(frame, path):
    frame.to_parquet(path.with_suffix(".parquet"))


def patients(rng):
    for _ in SITES:
        ward = rng.choice(["day", "night", "outpatient"], ROWS)
        dose = rng.normal(size=ROWS) + (ward == "night")
        yield pd.DataFrame({"ward": ward, "dose": dose, "level": dose + rng.normal(size=ROWS)})


def plants(rng):
    time, upstream = pd.date_range("2024-01-10", periods=ROWS, freq="h"), np.zeros(ROWS)
    for _ in SITES:
        upstream = 0.8 * np.roll(upstream, 1) + rng.normal(size=ROWS)
        yield pd.DataFrame({"time": time, "flow": 1500 + upstream, "heat": rng.normal(size=ROWS)})


def banks(rng):
    for frame in patients(rng):
        label = np.where(frame.level > 1, "fraud", "sound")
        yield frame.assign(label=label, time=pd.date_range("2024-01-10", periods=ROWS, freq="D"))


def edges(result, frame):
    return sorted(result.to_networkx().edges)


def probabilities(result, frame):
    return result.predict(frame, site="east").iloc[:, 1].round(6).tolist()


@pytest.mark.parametrize(
    ("strategy", "sample", "answer"),
    [
        ("iperi-plus", patients, edges),
        ("fedgc-plus", plants, edges),
        ("fedcausal-linear", banks, probabilities),
    ],
)
def test_the_result_does_not_depend_on_how_sites_save_their_files(
    tmp_path, strategy, sample, answer
):
    frames = [
        frame.round(dict.fromkeys(frame.select_dtypes("number"), 4))
        for frame in sample(np.random.default_rng(0))
    ]
    ways = (as_in_germany, as_unicode_text, as_workbook, as_parquet)
    for site, frame, save in zip(SITES, frames, ways, strict=True):
        save(frame, tmp_path / site)

    clean = answer(fedapps.run(strategy, dict(zip(SITES, frames, strict=True))), frames[0])

    assert len(set(clean)) > 1
    assert answer(fedapps.run(strategy, tmp_path), frames[0]) == clean
