//! JUnit XML: a suite for each tool, and a case for each check.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::judgement::plain_text;
use super::{Judgement, Report};
use crate::base::inert::one_line;
use crate::contract::{Verdict, area_of};

pub fn render(report: &Report) -> anyhow::Result<String> {
    let mut junit = quick_junit::Report::new(one_line(&format!("shellproof: {}", report.title())));
    junit.set_time(Duration::from_millis(report.duration_ms));
    let properties = [
        ("server", report.title()),
        ("protocol", report.server.protocol.clone()),
        ("shellproof", report.shellproof.clone()),
        ("contract", report.contract.to_string()),
        ("seed", report.seed.to_string()),
        ("adapter", report.adapter.clone()),
    ];
    for tool in &report.tools {
        let mut suite = TestSuite::new(one_line(&tool.name));
        suite.add_properties(
            properties
                .iter()
                .map(|(name, value)| quick_junit::Property::new(*name, one_line(value))),
        );
        suite.add_test_cases(
            report.checks.iter().filter(|row| row.tool == tool.name).map(|row| case(report, row)),
        );
        junit.add_test_suite(suite);
    }
    if !report.stale_expectations.is_empty() {
        let mut suite = TestSuite::new("stale expectations");
        for stale in &report.stale_expectations {
            let mut status = if stale.advisory {
                TestCaseStatus::skipped()
            } else {
                TestCaseStatus::non_success(NonSuccessKind::Failure)
            };
            status.set_message(one_line(&format!("{}: {}", stale.place, stale.problem)));
            suite.add_test_case(TestCase::new(one_line(&stale.id), status));
        }
        junit.add_test_suite(suite);
    }
    // Or a run that was cut short would read as green.
    if report.partial || (report.shortfall().is_some() && !report.fails()) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(format!("the server {}", report.conclusion()));
        let mut suite = TestSuite::new("the run");
        suite.add_test_case(TestCase::new("complete", status));
        junit.add_test_suite(suite);
    }
    Ok(junit.to_string()?)
}

/// A case fails exactly when it fails the run.
fn case(report: &Report, row: &Judgement) -> TestCase {
    let (mut status, message) = match (row.verdict, row.excuse()) {
        (Verdict::Pass, _) => (TestCaseStatus::success(), String::new()),
        _ if row.is_undecided() => (TestCaseStatus::non_success(NonSuccessKind::Error), row.gist()),
        _ if report.counts_against(row) => {
            (TestCaseStatus::non_success(NonSuccessKind::Failure), row.gist())
        }
        (Verdict::Skip, _) => (TestCaseStatus::skipped(), row.gist()),
        (_, Some(reason)) => (TestCaseStatus::skipped(), format!("expected failure: {reason}")),
        _ => {
            let standing = row.advice().unwrap_or("warning".into());
            (TestCaseStatus::skipped(), format!("{standing}: {}", row.gist()))
        }
    };
    status.set_message(one_line(&message));
    if row.verdict != Verdict::Skip || row.is_news() {
        status.set_description(plain_text(&row.evidence()));
    }
    let mut case = TestCase::new(row.id.clone(), status);
    case.set_classname(one_line(&format!("{}.{}", row.tool, area_of(&row.id))));
    case.set_time(Duration::from_millis(row.duration_ms));
    case
}
