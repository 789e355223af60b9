//! The rows of a test in test-backend-ops' three formats, and their summary.

use std::collections::BTreeMap;

use anyhow::Result;
use padgate_results::Exit;
use strum::VariantArray;

use super::Output;
use super::trial::{Row, Status};
use crate::session::Session;

const COLUMNS: [&str; 9] =
    ["backend_name", "op_name", "op_params", "test_mode", "supported", "passed", "error_message", "status", "route"];

pub fn table(rows: &[Row], output: Output, session: &Session) -> Result<String> {
    let cells = |row: &Row| {
        let [supported, passed] =
            [!matches!(row.status, Status::Refused | Status::NotApplicable), row.status == Status::Ok]
                .map(|flag| u8::from(flag).to_string());
        let (device, op, mode) = (session.device_label(), row.op_name.to_owned(), "test".to_owned());
        [
            device,
            op,
            row.op_params.clone(),
            mode,
            supported,
            passed,
            row.reason.clone(),
            row.status.to_string(),
            row.route.clone(),
        ]
    };
    let lines: Vec<_> = match output {
        Output::Console => rows.iter().map(line).chain([String::new()]).collect(),
        Output::Csv => {
            let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
            writer.write_record(COLUMNS)?;
            rows.iter().try_for_each(|row| writer.write_record(cells(row)))?;
            vec![String::from_utf8(writer.into_inner()?)?.trim_end().to_owned()]
        }
        Output::Sql => {
            let kinds = COLUMNS.map(|name| {
                format!("{name} {}", if ["supported", "passed"].contains(&name) { "INTEGER" } else { "TEXT" })
            });
            let values = |row| cells(row).map(|cell| format!("'{}'", cell.replace('\'', "''"))).join(", ");
            let inserts = rows
                .iter()
                .map(|row| format!("INSERT INTO test_backend_ops ({}) VALUES ({});", COLUMNS.join(", "), values(row)));
            [format!("CREATE TABLE IF NOT EXISTS test_backend_ops ({});", kinds.join(", "))]
                .into_iter()
                .chain(inserts)
                .collect()
        }
    };
    Ok(lines.join("\n"))
}

fn line(Row { op_name, op_params, status, route, reason, .. }: &Row) -> String {
    let status = match status {
        Status::Ok | Status::Fail => status.to_string().to_uppercase(),
        _ => status.to_string(),
    };
    let route = if route.is_empty() { String::new() } else { format!(" [{route}]") };
    format!("  {op_name}({op_params}): {status}{route} {reason}").trim_end().to_owned()
}

/// `shortfall` says which checks that were asked for could not be done.
pub fn summary(rows: &[Row], strict: bool, shortfall: Option<String>) -> (String, Exit) {
    let counts = |rows: &[&Row]| {
        let each = Status::VARIANTS
            .iter()
            .map(|&status| format!("{} {status}", rows.iter().filter(|row| row.status == status).count()));
        format!("{} cases: {}", rows.len(), Vec::from_iter(each).join(", "))
    };
    let mut by_route = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| {
        by_route.entry(if row.route.is_empty() { "no route" } else { &row.route }).or_default().push(row)
    });
    let routes: String = by_route.iter().map(|(route, rows)| format!("  {route}: {}\n", counts(rows))).collect();
    let has = |status| rows.iter().any(|row| row.status == status);
    let shortfall = shortfall.map(|shortfall| format!("inconclusive: {shortfall}"));
    let (exit, conclusion) = if has(Status::Fail) {
        (Exit::Failed, "failed")
    } else if has(Status::NotRun) {
        (Exit::Inconclusive, "inconclusive: some cases are not-run")
    } else if !has(Status::Ok) {
        (Exit::Inconclusive, "inconclusive: nothing ran")
    } else if strict && (has(Status::Refused) || has(Status::Library)) {
        (Exit::Inconclusive, "inconclusive: some cases were refused or go to cuBLAS, and the test is strict")
    } else if let Some(shortfall) = &shortfall {
        (Exit::Inconclusive, shortfall.as_str())
    } else {
        (Exit::Passed, "passed")
    };
    (format!("{}\n{routes}test {conclusion}", counts(&Vec::from_iter(rows))), exit)
}
