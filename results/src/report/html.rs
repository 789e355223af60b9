//! A report as one page that needs no other file.

use std::fmt::Write;

use padgate_cases::text::grouped;

use super::{Cell, Report};
use crate::escape::html;
use crate::{Summary, Waivers};

const HEAD: &str = include_str!("head.html");
const FOOT: &str = include_str!("foot.html");

/// Two bars, each to one scale: the whole buffer, and its end enlarged. The variables are places along a bar.
fn drawing([data, padding, reach]: [i64; 3]) -> String {
    let [data_f, padding_f, reach_f] = [data, padding, reach].map(|bytes| bytes.max(0) as f64);
    let tail = padding_f.max(reach_f).max(1.0);
    let bar = |shown: f64| {
        let [d, p, r] = [0.0, padding_f, reach_f].map(|past| 100.0 * (shown + past) / (shown + tail));
        format!("<i style=\"--d:{d:.2}%;--p:{p:.2}%;--r:{r:.2}%\"></i>")
    };
    let [data, padding, reach] = [data, padding, reach].map(grouped);
    format!(
        "{}{}<small>data {data}, padding {padding}, reach {reach}</small>",
        bar(data_f),
        bar(data_f.min(tail / 4.0))
    )
}

fn cell(Cell { verdict, bytes, reason, .. }: &Cell, waiver: Option<String>) -> String {
    let waiver = waiver.map(|reason| format!("<small>waived: {}</small>", html(&reason))).unwrap_or_default();
    let reason = if reason.is_empty() { String::new() } else { format!("<small>{}</small>", html(reason)) };
    format!("<td data-verdict=\"{verdict}\"><b>{verdict}</b>{}{reason}{waiver}", bytes.map(drawing).unwrap_or_default())
}

pub fn page(report: &Report, waivers: &Waivers, summary: &Summary) -> String {
    let mut page = format!(
        "{HEAD}<pre>{}</pre>\n<table>\n<thead><tr><th>case<th>variant<th>buffer",
        Vec::from_iter(report.notes(summary).iter().map(|note| html(note))).join("\n")
    );
    for column in &report.columns {
        let is_emulated = column.device.as_ref().is_some_and(|device| device.emulated);
        let _ = write!(page, "<th{}>{}", if is_emulated { " class=emulated" } else { "" }, html(&column.title));
    }
    page += "</thead>\n<tbody>";
    for (row, key) in report.rows.iter().enumerate() {
        let (class, mark) =
            if report.is_disputed(row) { (" class=disputed", "<small>hosts disagree</small>") } else { ("", "") };
        let [case, shape, variant, rule] = [&key.case, &key.shape, &key.variant, &key.rule].map(|text| html(text));
        let _ = write!(
            page,
            "\n<tr{class}><th title=\"{shape}\">{case}<th title=\"{rule}\">{variant}<th>{}{mark}",
            key.buffer.label(key.launch)
        );
        for column in &report.columns {
            page += &column
                .cells
                .get(&row)
                .map_or("<td>".to_owned(), |own| cell(own, waivers.reason(&column.counted(key, own))));
        }
    }
    page + "\n</tbody>\n</table>\n" + FOOT
}
