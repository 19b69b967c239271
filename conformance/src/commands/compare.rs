//! `shellproof compare`.

use crate::cli::Compare;
use crate::report::matrix::Matrix;
use crate::report::{self, Report, html, markdown};

pub fn compare(options: &Compare) -> anyhow::Result<()> {
    let reports: Vec<Report> =
        options.reports.iter().map(|path| Report::load(path)).collect::<anyhow::Result<_>>()?;
    let matrix = Matrix::of(&reports);
    if let Some(path) = &options.html {
        report::save(path, &html::render(&matrix))?;
    }
    match options.markdown.as_deref().or(options.html.is_none().then_some("-".as_ref())) {
        Some(path) => report::save(path, &markdown::matrix(&matrix)),
        None => Ok(()),
    }
}
