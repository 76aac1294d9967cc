"""Operating points as a user meets them, with real defects and with made-up ones."""

import json
import shutil

import partwise


def test_an_edit_to_a_rows_rate_gives_that_row(inspection_model, good_parts, run):
    model = partwise.load(inspection_model)
    row = model.info.operating_points[-1]
    detection = model.edit(false_alarms=row.expected_false_alarms).info.detection
    assert (detection.false_alarms.share, detection.found.share) == (row.false_alarms, row.found)
    assert (row.made_up, detection.made_up_found) == (False, None)

    printed = run("evaluate", inspection_model, good_parts).stdout
    assert "current" in printed
    assert "Made-up" not in printed
    assert "Calibration" not in printed
    report = (inspection_model / "report.html").read_text("utf-8")
    assert "Operating points" in report
    assert 'class="current dot"' in report
    assert "onfidence" not in report


def test_good_parts_alone_get_an_estimate_that_says_so(inspection_model, good_parts, run, tmp_path):
    shutil.copytree(good_parts / "test" / "good", tmp_path / "good")
    measured = json.loads(run("evaluate", inspection_model, tmp_path, "--json").stdout)
    detection, points = measured["detection"], measured["operating_points"]
    assert (measured["images"], detection["defects"], detection["found"]) == (12, 0, None)
    assert all(point["made_up"] for point in points)
    (now,) = (point for point in points if point["current"])
    assert now["found"] == detection["made_up_found"]["share"] > now["false_alarms"]
    assert run("evaluate", inspection_model, tmp_path).stdout.count("Made-up defects found") == 2
