"""Pages and pictures, made from results and views alone."""

from partwise.report.overlay import overlay
from partwise.report.pages import (
    attack_page,
    audit_page,
    explanations_page,
    figure_page,
    notebook_view,
    report_page,
)
from partwise.report.summary import Mistake, Report

__all__ = [
    "Mistake",
    "Report",
    "attack_page",
    "audit_page",
    "explanations_page",
    "figure_page",
    "notebook_view",
    "overlay",
    "report_page",
]
