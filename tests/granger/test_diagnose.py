"""Diagnosis, from Python and from the command line."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedapps
from fedapps import InputError
from fedapps.cli import app
from simulations.granger.plants import Fault

A, B, C = "unit-001", "unit-002", "unit-003"
ONSET = 1500 + 80


@pytest.fixture(scope="module")
def case(simulate):
    return simulate(sensors=6, flaws={"cycle": 1, "blanks": 0.01, "spikes": 0.002})


@pytest.fixture(scope="module")
def normal(case):
    return fedapps.run("fedgc-plus", case.tables())


@pytest.mark.parametrize("site", range(3))
@pytest.mark.parametrize(("kind", "size"), [("step", 2.5), ("variance", 3), ("sensor", 1.5)])
def test_a_fault_is_placed_at_its_site_and_time(case, normal, kind, size, site):
    result = fedapps.diagnose(normal, case.later(Fault(kind, site, 80, size, sensor=4)))

    scores = [rank.score for rank in result.ranking]
    assert (result.verdict, result.ranking[0].site) == ("anomaly", (A, B, C)[site])
    assert abs(result.onset - ONSET) <= (20 if kind == "variance" else 5)
    assert scores == sorted(scores, reverse=True)
    assert result.rounds == 3
    if kind == "sensor":
        assert result.suspects((A, B, C)[site])[0].sensor == "tag_05"
        assert "tag_05" not in json.dumps(result.to_dict())


def test_a_healthy_window_shows_scores_and_names_no_cause(case, normal, tmp_path):
    result = fedapps.diagnose(normal, case.later(), out=tmp_path / "out")

    assert (result.verdict, result.onset) == ("no-anomaly", None)
    assert len(result.ranking) == 3
    assert not any(rank.affected or rank.score > 1 for rank in result.ranking)
    assert "unit-" not in repr(result)
    assert "Suspect sensors" not in (tmp_path / "out" / "report.html").read_text()


def test_the_z_score_is_that_of_the_furthest_sensor_in_the_ranked_window(simulate):
    case = simulate()
    before, after = case.tables(), case.later(Fault("step", 0, 80, 3))

    result = fedapps.diagnose(fedapps.run("fedgc-plus", before), after)

    first, last = result.to_dict()["window"]
    for rank in result.ranking:
        usual, rows = before[rank.site].set_index("time"), after[rank.site].set_index("time")
        z_scores = (rows.loc[first:last] - usual.mean()) / usual.std(ddof=0)
        assert rank.z_score == pytest.approx(np.sqrt((z_scores**2).mean().max()))


def test_from_and_to_choose_the_rows_even_within_the_whole_history(case, normal):
    later = case.later(Fault("step", 1, 80, 3))
    history = {site: pd.concat([case.tables()[site], later[site]]) for site in later}

    before = fedapps.diagnose(normal, history, start=1510, end=ONSET - 1)
    after = fedapps.diagnose(normal, history, start=str(ONSET))

    axis = before.to_dict()["time_axis"]
    assert (before.verdict, axis["first"], axis["last"]) == ("no-anomaly", 1510, ONSET - 1)
    assert (after.verdict, after.ranking[0].site) == ("anomaly", B)


def test_a_drifting_baseline_cannot_tell_but_still_ranks(simulate):
    case = simulate(sites=6, sensors=6, flaws={"drift": 2})

    result = fedapps.diagnose(fedapps.run("fedgc-plus", case.tables()), case.later())

    assert (result.verdict, result.onset, len(result.ranking)) == ("cannot-tell", None, 6)
    assert any("baseline drifts" in warning for warning in result.warnings)


def test_noisy_spells_pass_neither_for_a_fault_nor_for_a_drifting_baseline(simulate):
    healthy, faulty = [], []
    for seed in range(15):
        case = simulate(seed, sensors=6, volatility=0.6)
        normal = fedapps.run("fedgc-plus", case.tables())
        healthy.append(fedapps.diagnose(normal, case.later()).verdict)
        faulty.append(fedapps.diagnose(normal, case.later(Fault("step", 0, 80, 2))).verdict)

    assert healthy.count("no-anomaly") >= 14
    assert faulty.count("anomaly") >= 14


def test_a_change_in_a_normally_constant_column_is_reported(case):
    def with_alarm_bit(tables):
        return tables | {C: tables[C].assign(trip=0.0), "idle": tables[C][["time"]].assign(on=0.0)}

    normal = fedapps.run("fedgc-plus", with_alarm_bit(case.tables()))
    later = with_alarm_bit(case.later())
    quiet = fedapps.diagnose(normal, later)
    later[C].loc[150, "trip"] = later["idle"].loc[20:, "on"] = 1.0

    result = fedapps.diagnose(normal, later)

    assert quiet.to_dict()["changed"] == {}
    assert result.to_dict()["changed"] == {"idle": 1, C: 1}
    assert any("'trip'" in warning for warning in result.warnings)
    assert "has changed" in repr(result)


def test_new_rows_are_read_with_the_saved_runs_time_column(case):
    def renamed(tables):
        return {site: table.rename(columns={"time": "tick"}) for site, table in tables.items()}

    normal = fedapps.run("fedgc-plus", renamed(case.tables()), settings={"time": "tick"})

    assert fedapps.diagnose(normal, renamed(case.later())).verdict == "no-anomaly"


@pytest.mark.parametrize(
    ("change", "window", "message"),
    [
        (lambda t: t, {"start": 1600, "end": 1605}, "has 6 usable rows, and needs 10"),
        (lambda t: t, {"start": 5000}, "no rows in the window.*1500 to 1699"),
        (lambda t: t, {"start": "2024-01-01"}, "`diagnose.from`.*times are numbers"),
        (lambda t: {A: t[A], B: t[B]}, {}, f"lacks '{C}'"),
        (lambda t: t | {"new": t[A]}, {}, "'new' has no baseline"),
        (lambda t: t | {B: t[B].drop(columns="tag_02")}, {}, f"'{B}' lacks 'tag_02'"),
        (lambda t: t | {B: t[B].iloc[::2]}, {}, "a row every 2, but the saved run has a step of 1"),
        (lambda t: t | {A: t[A].iloc[:50], B: t[B].iloc[60:]}, {}, "no common time span"),
    ],
)
def test_unusable_new_data_is_refused_with_the_reason(case, normal, change, window, message):
    with pytest.raises(InputError, match=message):
        fedapps.diagnose(normal, change(case.later()), **window)


def test_a_forgotten_clock_offset_is_pointed_out(case, write_sites, tmp_path):
    folder = write_sites(tmp_path / "data", case.tables(), {B: "[granger]\nclock-offset = 2"})

    result = fedapps.diagnose(fedapps.run("fedgc-plus", folder), case.later())

    assert any(f"'{B}' has a `clock-offset` of 0, and had 2" in text for text in result.warnings)


def test_a_forgotten_unit_conversion_is_refused_and_not_taken_for_a_fault(
    case, write_sites, tmp_path
):
    site_file = {B: "[units.tag_01]\nfactor = 6.89"}
    normal = fedapps.run("fedgc-plus", write_sites(tmp_path / "old", case.tables(), site_file))

    result = fedapps.diagnose(normal, write_sites(tmp_path / "new", case.later(), site_file))

    assert (result.verdict, result.warnings) == ("no-anomaly", [])
    with pytest.raises(InputError, match=rf"'{B}' is read without the `units`"):
        fedapps.diagnose(normal, case.later())


def test_a_diagnosis_needs_a_run_of_fedgc_plus(case):
    other = fedapps.run("fedgc-vanilla", case.tables(), settings={"granger.rounds": 1})

    with pytest.raises(InputError, match="is of 'fedgc-vanilla'"):
        fedapps.diagnose(other, case.later())
    with pytest.raises(InputError, match="needs a saved run"):
        fedapps.run("diagnose", case.later())


def test_the_command_diagnoses_the_demo_and_each_site_reads_only_its_own_suspects(tmp_path):
    run, out = (
        fedapps.run("fedgc-plus", settings={"sites": 3}).save(tmp_path / "run"),
        tmp_path / "o",
    )
    window = ["--from", "2025-04-01T02:00+02:00", "--to", "2025-04-01T18:00"]

    printed = CliRunner().invoke(app, ["diagnose", str(run), "--out", str(out), *window]).output

    document = json.loads((out / "result.json").read_text())
    assert "most likely started at 'boiler'" in printed
    assert document["time_axis"]["first"] == "2025-04-01T00:00:00Z"
    assert abs(pd.Timestamp(document["onset"]) - pd.Timestamp("2025-04-01T06:00Z")).seconds <= 3600
    assert "alarm limit" in (out / "incident.svg").read_text()
    own = out / "sites" / "turbine" / "models" / document["model_id"]
    at_site = fedapps.load(shutil.copytree(own, tmp_path / "at-site"))
    assert "vibration" in {suspect.sensor for suspect in at_site.suspects("turbine")}
    assert "drum_pressure" not in at_site._repr_html_()
    with pytest.raises(InputError, match="in its own store"):
        at_site.suspects("boiler")


def test_tennessee_eastman_faults_raise_alarms_and_are_traced_to_their_units(shared):
    folder = shared / "data" / "tep"
    normal = fedapps.run("fedgc-plus", folder / "sites")
    false_alarms = alarms = origins = 0

    for incident in sorted(folder.glob("incident-*")):
        cause = json.loads((incident / "truth.json").read_text()).get("root_cause")
        healthy = fedapps.diagnose(normal, incident / "sites", end=1119 if cause else None)
        false_alarms += healthy.verdict != "no-anomaly"
        if cause:
            result = fedapps.diagnose(normal, incident / "sites")
            alarms += result.verdict == "anomaly"
            origins += cause["sensed_at_origin"] and result.ranking[0].site == cause["site"]

    assert false_alarms <= 1
    assert alarms >= 11
    assert origins >= 7
