"""New names. They change no prediction, so they need no data."""

from collections.abc import Mapping
from dataclasses import replace

from partwise.store import old_reports
from partwise.store.bundle import ModelBundle
from partwise.training.report.data import ReportData
from partwise.training.report.page import with_report


def rename(bundle: ModelBundle, names: Mapping[int, str]) -> ModelBundle:
    config, scorecard = bundle.config, bundle.scorecard
    parts = tuple(replace(part, name=names.get(part.id, part.name)) for part in config.parts)
    suspects = tuple(replace(one, name=names.get(one.id, one.name)) for one in scorecard.suspects)
    config, scorecard = replace(config, parts=parts), replace(scorecard, suspects=suspects)
    named = replace(bundle, config=config, scorecard=scorecard)
    if bundle.report_data is not None:
        return with_report(named, ReportData.parse(bundle.report_data))
    old = {part.id: part.name for part in bundle.config.parts}
    return replace(named, report=bundle.report and old_reports.renamed(bundle.report, old, names))
