//! The checks, and which of them a test makes.

use std::collections::BTreeSet;

use clap::Args;
use padgate_cases::text::alternatives;
use padgate_devices::DeviceName;
use padgate_results::Kind;
use strum::{Display, EnumString, VariantArray, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Check {
    Bounds,
    Freed,
    Shared,
    Align,
    Launch,
    Barrier,
    Inputs,
    Written,
    Race,
    Uninit,
    Sms,
}

impl Check {
    const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

    /// It needs no run of its own.
    fn is_cheap(self) -> bool {
        !matches!(self, Self::Race | Self::Uninit | Self::Sms)
    }

    fn works_on(self, device: DeviceName) -> bool {
        match self {
            Self::Bounds | Self::Inputs | Self::Written | Self::Uninit => true,
            // Only an address tells this fault from another.
            Self::Freed => !device.is_gpu(),
            _ => device.is_emulated(),
        }
    }

    /// A wrong result is a finding whatever the checks.
    pub fn finding(kind: Kind) -> Option<Self> {
        Some(match kind {
            Kind::WrongResult => return None,
            Kind::Fault | Kind::Slack | Kind::BadAccess => Self::Bounds,
            Kind::UseAfterFree => Self::Freed,
            Kind::SharedBounds => Self::Shared,
            Kind::Misaligned => Self::Align,
            Kind::LaunchLimit => Self::Launch,
            Kind::Barrier => Self::Barrier,
            Kind::InputChanged => Self::Inputs,
            Kind::Unwritten => Self::Written,
            Kind::Race => Self::Race,
            Kind::Uninitialised => Self::Uninit,
        })
    }
}

#[derive(Clone, Copy)]
enum Item {
    All,
    On(Check),
    Off(Check),
}

fn item(text: &str) -> Result<Item, String> {
    let name = text.trim().to_lowercase();
    let parse = |name: &str| {
        name.parse().map_err(|_| alternatives(name, <Check as VariantNames>::VARIANTS.iter().copied().chain(["all"])))
    };
    match name.as_str() {
        "all" => Ok(Item::All),
        "huge" => Err("that is a suite; use --suite huge".to_owned()),
        "repeated" => Err("that is a routing; use --routing repeated".to_owned()),
        name => name.strip_prefix("no-").map_or_else(|| parse(name).map(Item::On), |name| parse(name).map(Item::Off)),
    }
}

#[derive(Args, Clone)]
pub struct CheckList {
    /// Checks to add: race, uninit, sms, or all. no-NAME leaves one out [always, unless left out: bounds, freed,
    /// shared, align, launch, barrier, inputs, written]
    #[arg(long = "check", value_name = "LIST", value_delimiter = ',', value_parser = item)]
    items: Vec<Item>,
}

/// The checks of one test, on one device.
pub struct Checks {
    done: BTreeSet<Check>,
    pub not_done: BTreeSet<Check>,
    device: DeviceName,
    /// Whether one that is not done was asked for by name, and whether by `all`.
    lacks_named: bool,
    lacks_of_all: bool,
}

impl CheckList {
    pub fn all() -> Self {
        Self { items: vec![Item::All] }
    }

    /// These, and then those of `other`.
    pub fn then(mut self, other: &Self) -> Self {
        self.items.extend(&other.items);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn on(&self, device: DeviceName) -> Checks {
        let has = |test: &dyn Fn(Item) -> bool| self.items.iter().any(|&item| test(item));
        let is_all = has(&|item| matches!(item, Item::All));
        let is_named = |check| has(&|item| matches!(item, Item::On(own) if own == check));
        let is_off = |check| has(&|item| matches!(item, Item::Off(own) if own == check));
        let wanted =
            Check::ALL.iter().copied().filter(|&own| (own.is_cheap() || is_all || is_named(own)) && !is_off(own));
        let (done, not_done): (BTreeSet<_>, BTreeSet<_>) = wanted.partition(|check| check.works_on(device));
        let (lacks_named, lacks_of_all) = (not_done.iter().copied().any(is_named), is_all && !not_done.is_empty());
        Checks { done, not_done, device, lacks_named, lacks_of_all }
    }
}

fn listed(checks: impl Iterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(checks.map(|check| check.to_string())).join(separator)
}

impl Checks {
    pub fn has(&self, check: Check) -> bool {
        self.done.contains(&check)
    }

    /// Those that are done and those that are not, as cells of a table.
    pub fn cells(&self) -> [String; 2] {
        [&self.done, &self.not_done].map(|checks| listed(checks.iter(), " "))
    }

    pub fn heading(&self) -> String {
        let lack = format!("; not done on {}: {}", self.device, listed(self.not_done.iter(), ", "));
        format!("checks   {}{}\n", listed(self.done.iter(), ", "), if self.not_done.is_empty() { "" } else { &lack })
    }

    /// Why a test that finds nothing has not shown what was asked, if it has not.
    pub fn shortfall(&self, strict: bool) -> Option<String> {
        (self.lacks_named || (strict && self.lacks_of_all))
            .then(|| format!("{} cannot check {}", self.device, listed(self.not_done.iter(), ", ")))
    }

    /// The argument of `--check` that repeats one run. Its SM count is an option of its own.
    pub fn argument(&self) -> Option<String> {
        let change = |&check: &Check| match (check.is_cheap(), self.has(check)) {
            (true, false) if !self.not_done.contains(&check) => Some(format!("no-{check}")),
            (false, true) if check != Check::Sms => Some(check.to_string()),
            _ => None,
        };
        Some(listed(Check::ALL.iter().filter_map(change), ",")).filter(|list| !list.is_empty())
    }
}
