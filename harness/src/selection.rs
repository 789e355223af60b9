//! Which cases to run.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use padgate_cases::text::excerpt;
use padgate_cases::{Case, MAX_CASES, Shape, TILES, WeightType};

use crate::dispatch::survey;
use crate::dispatch::walk::KernelUse;
use crate::range::Sizes;
use crate::session::Session;

#[derive(Args)]
pub struct Selection {
    /// A case, by name or as test-backend-ops prints it. Repeatable
    #[arg(long = "case", value_name = "C")]
    cases: Vec<String>,
    /// smoke, published, tiles, huge, or a file of cases. Repeatable [default: smoke; for test, shapes of every type]
    #[arg(long = "suite", value_name = "NAME|FILE")]
    suites: Vec<String>,
    /// Take cases from the matmuls of this GGUF model
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The numbers of tokens for --model, such as 1,16-18
    #[arg(long, value_name = "RANGE", default_value = "1,33", requires = "model")]
    batch: Sizes,
}

/// A selection whose files have been read, before the subject is known.
pub struct Chosen<'a> {
    selection: &'a Selection,
    cases: Vec<Case>,
}

impl Selection {
    pub fn has_suite(&self, name: &str) -> bool {
        self.suites.iter().any(|suite| suite.eq_ignore_ascii_case(name))
    }

    pub fn read(&self) -> Result<Chosen<'_>> {
        let mut cases = self.cases.iter().map(|text| text.parse()).collect::<Result<Vec<Case>, _>>()?;
        for suite in self.suites.iter().filter(|suite| !suite.eq_ignore_ascii_case(TILES)) {
            cases.extend(padgate_cases::suite(suite)?);
        }
        Ok(Chosen { selection: self, cases })
    }
}

impl Chosen<'_> {
    /// Adds the cases that depend on the subject, and checks them all. Also gives the case for each kernel of `tiles`.
    pub fn complete(
        self,
        session: &Session,
        default: impl FnOnce() -> Result<Vec<Case>>,
    ) -> Result<(Vec<Case>, BTreeMap<KernelUse, Shape>)> {
        let (Self { selection, mut cases }, types) = (self, &session.description.types);
        let Selection { cases: typed, model, batch, .. } = selection;
        let kernels = if selection.has_suite(TILES) { survey::tiles(session)? } else { BTreeMap::new() };
        cases.extend(kernels.values().map(|shape| Case { name: None, shape: shape.clone() }));
        for shape in
            model.iter().map(|path| padgate_cases::model_shapes(path, types)).collect::<Result<Vec<_>, _>>()?.concat()
        {
            for shape in batch
                .iter()
                .take(MAX_CASES + 1)
                .map(|n| Shape { n, ..shape.clone() })
                .take((MAX_CASES + 1).saturating_sub(cases.len()))
            {
                shape.check().with_context(|| format!("case '{shape}'"))?;
                cases.push(Case { name: None, shape });
            }
        }
        ensure!(cases.len() <= MAX_CASES, "the cases are over the limit of {MAX_CASES}");
        Ok((resolve(if cases.is_empty() { default()? } else { cases }, typed.len(), types)?, kernels))
    }
}

/// Checks cases against a subject's types, and drops any that repeat. Past the first `typed`, a case may have a type
/// that the subject lacks.
pub fn resolve(cases: Vec<Case>, typed: usize, types: &[WeightType]) -> Result<Vec<Case>> {
    let (mut shapes, mut distinct) = (HashMap::new(), Vec::new());
    for (index, mut case) in cases.into_iter().enumerate() {
        let given = case.to_string();

        if index < typed || case.shape.types().all(|name| WeightType::find(name, types).is_ok()) {
            case.shape.resolve(types).with_context(|| format!("case '{}'", excerpt(&given)))?;
        }
        match shapes.insert(case.to_string().to_lowercase(), case.shape.clone()) {
            Some(other) => ensure!(other == case.shape, "two cases are named '{case}': {other} and {}", case.shape),
            None => distinct.push(case),
        }
    }
    Ok(distinct)
}
