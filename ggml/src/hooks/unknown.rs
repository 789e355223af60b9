//! Stands in for every import that has no hook of its own, and knows which one was called.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use padgate_devices::Event;

use super::{SUCCESS, Status, rig, stop};

static NAMES: OnceLock<Vec<String>> = OnceLock::new();

pub fn hooks(names: Vec<&str>) -> Result<Vec<(&str, usize)>> {
    macro_rules! sixteen {
        ($make:ident $(, $high:literal)?) => {
            [
                $make!($($high,)? 0), $make!($($high,)? 1), $make!($($high,)? 2), $make!($($high,)? 3),
                $make!($($high,)? 4), $make!($($high,)? 5), $make!($($high,)? 6), $make!($($high,)? 7),
                $make!($($high,)? 8), $make!($($high,)? 9), $make!($($high,)? 10), $make!($($high,)? 11),
                $make!($($high,)? 12), $make!($($high,)? 13), $make!($($high,)? 14), $make!($($high,)? 15),
            ]
        };
    }
    macro_rules! function {
        ($high:literal) => {
            sixteen!(function, $high)
        };
        ($high:literal, $low:literal) => {
            called::<{ $high * 16 + $low }> as *const () as usize
        };
    }
    let functions = sixteen!(function).concat();
    ensure!(names.len() <= functions.len(), "the build imports over {} unknown GPU functions", functions.len());
    NAMES.get_or_init(|| names.iter().map(|&name| name.to_owned()).collect());
    Ok(names.into_iter().zip(functions).collect())
}

extern "C" fn called<const INDEX: usize>() -> Status {
    report(NAMES.get().and_then(|names| names.get(INDEX)).map_or("an unknown function", String::as_str))
}

fn report(name: &str) -> Status {
    if name.starts_with("cublas") {
        rig().report(Event::Library { name: "cuBLAS".to_owned() });
        if rig().is_dry() {
            return SUCCESS;
        }
    }
    stop(format!("the build called {name}, which the emulator does not provide"))
}
