import json
import re


def test_the_demo_recovers_what_it_injects(cli, tmp_path):
    status, printed = cli("demo", "--out", tmp_path)
    rows = re.findall(r"(-?[\d.]+) +(-?[\d.]+) ± ([\d.]+)", printed)
    assert (status, len(rows)) == (0, 9)
    assert all(abs(float(true) - float(found)) < 3.5 * float(error) for true, found, error in rows)
    assert "2 candidates have" in printed
    depth = json.loads((tmp_path / "eclipse" / "fit.json").read_text())["depth_ppm"]
    assert f"{depth:.0f}" == rows[-1][1]
    assert (tmp_path / "planets" / "report.html").is_file()
