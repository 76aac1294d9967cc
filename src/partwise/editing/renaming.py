"""New names. They change no prediction, so they need no data."""

from collections.abc import Mapping
from dataclasses import replace

from partwise.store import old_reports
from partwise.store.contents import Contents
from partwise.training.report.data import ReportData
from partwise.training.report.page import with_report


def rename(contents: Contents, names: Mapping[int, str]) -> Contents:
    config, scorecard = contents.config, contents.scorecard
    parts = tuple(replace(part, name=names.get(part.id, part.name)) for part in config.parts)
    suspects = tuple(replace(one, name=names.get(one.id, one.name)) for one in scorecard.suspects)
    config, scorecard = replace(config, parts=parts), replace(scorecard, suspects=suspects)
    named = replace(contents, config=config, scorecard=scorecard)
    if contents.report_data is not None:
        return with_report(named, ReportData.parse(contents.report_data))
    old = {part.id: part.name for part in contents.config.parts}
    return replace(
        named, report=contents.report and old_reports.renamed(contents.report, old, names)
    )
