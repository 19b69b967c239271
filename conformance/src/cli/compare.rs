//! `shellproof compare`.

use anyhow::ensure;

use super::options::CompareOptions;
use crate::base::console::save;
use crate::checks;
use crate::report::matrix::Matrix;
use crate::report::{Report, html, markdown};

pub fn compare(options: &CompareOptions) -> anyhow::Result<()> {
    ensure!(!options.changes || options.reports.len() > 1, "--changes needs two reports or more");
    let mut reports: Vec<Report> =
        options.reports.iter().map(|path| Report::load(path)).collect::<anyhow::Result<_>>()?;
    let names: Vec<String> = reports.iter().map(|report| report.server.name.clone()).collect();
    for (report, path) in reports.iter_mut().zip(&options.reports) {
        if names.iter().filter(|name| **name == report.server.name).count() > 1 {
            report.server.name = format!("{}: {}", path.display(), report.server.name);
        }
    }
    let mut matrix = Matrix::of(&reports, &checks::ids(&checks::all()));
    if options.changes {
        matrix.keep_changes();
    }
    if let Some(path) = &options.html {
        save(path, &html::render(&matrix))?;
    }
    match options.markdown.as_deref().or(options.html.is_none().then_some("-".as_ref())) {
        Some(path) => save(path, &markdown::matrix(&matrix)),
        None => Ok(()),
    }
}
