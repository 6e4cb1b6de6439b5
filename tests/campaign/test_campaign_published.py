"""Campaigns on published tables, as they are."""

import numpy as np
import pytest
from campaigning import command, read_csv

from distopt.campaign.backtest import Scores
from distopt.campaign.file import Campaign
from distopt.campaign.record import Record

PLATE = "--minimize", "eta", "--columns", "A,B,C,D,E,F,eta"
TABLES = {
    "hea_wang2023.xlsx": (("--maximize", "YS(Mpa)"), 14, 501, 498),
    "oer_plate_3496.csv": (PLATE, 6, 2121, 2121),
    "oer_plate_3851.csv": (PLATE, 6, 2119, 2119),
    "crossed_barrel.csv": (("--maximize", "toughness"), 4, 1800, 600),
    "perovskite.csv": (("--minimize", "Instability index"), 3, 139, 94),
    "arylation.csv": (("--maximize", "yield"), 5, 1728, 1728),
    "buchwald_hartwig.csv": (("--maximize", "yield"), 4, 4132, 4132),
    "redoxmers.csv": (("--minimize", "gsol"), 4, 1408, 1408),
    "lnp3.csv": (("--minimize", "particle_diameter"), 5, 768, 768),
    "mf_cofs.csv": (("--maximize", "HF"), 14, 608, 608),
    "mf_hoip.csv": (("--minimize", "hse_gap"), 3, 192, 192),
}


def drafted(name, data_dir, folder):
    command("init", data_dir / name, *TABLES[name][0], "--out", folder / "c.toml")
    return Record.read(Campaign.load(folder / "c.toml"))


@pytest.mark.parametrize("name", TABLES)
def test_every_row_and_only_the_settings_are_used(name, data_dir, tmp_path):
    record = drafted(name, data_dir, tmp_path)
    assert (*record.x.shape[::-1], len(Scores.of(record).designs)) == TABLES[name][1:]
    assert "outside" not in record.counts()


def test_alloys_are_suggested_near_what_is_known(data_dir, tmp_path):
    record = drafted("hea_wang2023.xlsx", data_dir, tmp_path)
    command("suggest", tmp_path / "c.toml", "--out", tmp_path / "next.csv")
    names = record.campaign.space.names[:10]
    batch = np.array([[float(row[n]) for n in names] for row in read_csv(tmp_path / "next.csv")])
    np.testing.assert_allclose(batch.sum(1), [100] * 4)
    replaced = np.abs(batch[:, None] - record.x[:, :10]).sum(2).min(1) / 2
    assert replaced.max() < 25
