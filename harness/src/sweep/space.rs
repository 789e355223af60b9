//! The shapes that a sweep covers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use padgate_cases::text::grouped;
use padgate_cases::{Experts, Shape, WeightType};

use crate::dispatch::survey;
use crate::dispatch::walk::Space;
use crate::output;
use crate::range::Sizes;
use crate::session::Session;

const MAX_SHAPES: u64 = 1_000_000_000;
/// Of ops, and of pairs of `m` and `k`. Each `k` has its kernels measured afresh.
const MAX_ROWS: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Op {
    #[value(alias = "MUL_MAT")]
    Dense,
    #[value(alias = "MUL_MAT_ID")]
    Routed,
}

#[derive(Args)]
#[command(next_help_heading = "Shapes (a RANGE looks like 1-16,32)")]
pub struct Ranges {
    /// Take the types, ops and sizes other than n from the matmuls of this GGUF model
    #[arg(long, value_name = "FILE", conflicts_with_all = ["types", "op", "m", "k", "n_mats", "n_used", "b"])]
    model: Option<PathBuf>,
    /// Weight types [default: every one that goes to MMQ]
    #[arg(long = "type", alias = "types", value_name = "LIST", value_delimiter = ',')]
    types: Vec<String>,
    /// MUL_MAT, MUL_MAT_ID or both
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "dense,routed")]
    op: Vec<Op>,
    /// Rows of weights
    #[arg(long, value_name = "RANGE", default_value = "100,128")]
    m: Sizes,
    /// Tokens
    #[arg(long, aliases = ["tokens", "batch"], value_name = "RANGE", default_value = "1-1024")]
    n: Sizes,
    /// Values in a row
    #[arg(long, value_name = "RANGE", default_value = "512")]
    k: Sizes,
    /// Experts
    #[arg(long, alias = "experts", value_name = "RANGE", default_value = "256")]
    n_mats: Sizes,
    /// Experts that a token picks, up to n-mats
    #[arg(long, value_name = "RANGE", default_value = "1-16")]
    n_used: Sizes,
    /// Broadcast, 0 or 1. With one expert used, the two are one shape
    #[arg(long, alias = "broadcast", value_name = "RANGE", default_value = "0,1")]
    b: Sizes,
}

impl Ranges {
    /// Each op. It checks everything that does not depend on the subject.
    pub fn ops(&self) -> Result<Vec<Option<Experts>>> {
        let Self { m, n, k, n_mats, n_used, b, .. } = self;
        ensure!(b.ends()[1] <= 1, "--b {} is past the limit of 1", b.ends()[1]);
        ensure!(m.count() * k.count() <= MAX_ROWS, "--m and --k give more pairs than the limit of {MAX_ROWS}");
        let is_routed = self.op.contains(&Op::Routed);
        for end in 0..2 {
            let [m, n, k, n_mats, n_used] = [m, n, k, n_mats, n_used].map(|sizes| sizes.ends()[end]);
            let experts = is_routed.then_some(Experts { n_mats, n_used: n_used.min(n_mats), broadcast: false });
            Shape { weight_type: String::new(), experts, m, n, k, form: Default::default() }
                .check()
                .context("the ranges go too far")?;
        }
        let routed = n_mats.iter().filter(|_| is_routed).flat_map(|n_mats| {
            n_used.iter().take_while(move |&n_used| n_used <= n_mats).flat_map(move |n_used| {
                b.iter().take(n_used as usize).map(move |b| Some(Experts { n_mats, n_used, broadcast: b == 1 }))
            })
        });
        let routed: Vec<_> = routed.take(MAX_ROWS as usize + 1).collect();
        ensure!(
            routed.len() as u64 <= MAX_ROWS,
            "--n-mats, --n-used and --b give more ops than the limit of {MAX_ROWS}"
        );
        ensure!(
            !is_routed || !routed.is_empty(),
            "the range of routed shapes is empty: every --n-used is above --n-mats"
        );
        Ok(self.op.contains(&Op::Dense).then_some(None).into_iter().chain(routed).collect())
    }

    /// A space for each plain matmul of a type that goes to MMQ.
    fn model_spaces(&self, session: &Session, path: &Path) -> Result<Vec<Space>> {
        let (shapes, types) =
            (padgate_cases::model_shapes(path, &session.description.types)?, survey::mmq_types(session)?);
        let (swept, left): (Vec<_>, Vec<_>) =
            shapes.into_iter().partition(|shape| shape.form.is_plain() && types.contains(&shape.weight_type));
        left.iter().for_each(|shape| {
            output::note(format_args!("not swept, since it is batched or its type is not on MMQ: {shape}"))
        });
        ensure!(!swept.is_empty(), "no matmul of {} goes to MMQ on this subject", path.display());
        let space = |shape: Shape| {
            Shape { n: self.n.ends()[1], ..shape.clone() }
                .check()
                .with_context(|| format!("--n goes too far for {shape}"))?;
            Ok(Space {
                weight_type: shape.weight_type,
                ms: vec![shape.m],
                k: shape.k,
                ops: vec![shape.experts],
                ns: self.n.0.clone(),
            })
        };
        swept.into_iter().map(space).collect()
    }

    /// A space for each type and `k`. A type takes the `k` that are multiples of its block.
    pub fn spaces(&self, session: &Session, ops: &[Option<Experts>]) -> Result<Vec<Space>> {
        if let Some(path) = &self.model {
            return self.model_spaces(session, path);
        }
        let mut spaces = Vec::<Space>::new();
        for name in if self.types.is_empty() { survey::mmq_types(session)? } else { self.types.clone() } {
            let known = WeightType::find(name.trim(), &session.description.types)?;
            if spaces.iter().all(|space| space.weight_type != known.name) {
                let (ms, ns) = (Vec::from_iter(self.m.iter()), &self.n.0);
                let space =
                    |k| Space { weight_type: known.name.clone(), ms: ms.clone(), k, ops: ops.to_vec(), ns: ns.clone() };
                let ks: Vec<_> = self.k.iter().filter(|k| k.is_multiple_of(known.block_values)).collect();
                ensure!(
                    !ks.is_empty() || self.types.is_empty(),
                    "the range of k is empty for {}, whose block is {}",
                    known.name,
                    known.block_values
                );
                spaces.extend(ks.into_iter().map(space));
            }
        }
        let shapes = spaces.len() as u64 * self.m.count() * ops.len() as u64 * self.n.count();
        ensure!(shapes > 0, "the range of k is empty: none is a multiple of any type's block");
        ensure!(shapes <= MAX_SHAPES, "{} shapes are past the limit of {}", grouped(shapes), grouped(MAX_SHAPES));
        Ok(spaces)
    }
}
