//! The variants and controls that the user named.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use padgate_cases::Shape;
use padgate_cases::text::{self, PLAIN_NAME_RULE, alternatives, excerpt, is_plain_name};
use padgate_results::Buffer;
use padgate_variants::{Facts, Tile, Variant};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Rules {
    pub variants: Vec<Variant>,
    /// For each variant, the argument of `--variant` that loads it again.
    sources: Vec<String>,
    /// For each buffer, the variant that is its control, if one was named.
    pub controls: [Option<Variant>; 2],
}

/// The variants that one argument stands for, each with its source.
fn load(argument: &str, loaded: &[Variant]) -> Result<Vec<(Variant, String)>> {
    let shipped = padgate_variants::shipped();
    let by_name = |variant: &Variant| (variant.clone(), variant.name.clone());
    if argument.eq_ignore_ascii_case("all") {
        return Ok(shipped.iter().map(by_name).collect());
    } else if let Some(known) = loaded.iter().chain(&shipped).find(|known| known.name.eq_ignore_ascii_case(argument)) {
        return Ok(vec![by_name(known)]);
    } else if !Path::new(argument).exists() && !argument.contains(['/', '.']) {
        let names = shipped.iter().map(|known| known.name.as_str()).chain(["all"]);
        bail!("no variant or file is named '{}'; {}", excerpt(argument), alternatives(argument, names));
    }
    let variants =
        padgate_variants::parse(&text::read(argument.as_ref(), MAX_FILE_BYTES)?).context(argument.to_owned())?;
    for Variant { name, .. } in &variants {
        ensure!(is_plain_name(name), "{argument}: '{}' cannot name a variant: {PLAIN_NAME_RULE}", excerpt(name));
    }
    Ok(variants.into_iter().map(|variant| (variant, argument.to_owned())).collect())
}

impl Rules {
    pub fn new(variants: &[String], controls: &[String]) -> Result<Self> {
        let mut rules = Self { variants: Vec::new(), sources: Vec::new(), controls: [None, None] };
        for argument in variants.iter().map(String::as_str).chain(variants.is_empty().then_some("as-built")) {
            for (variant, source) in load(argument, &[])? {
                match rules.variants.iter().find(|known| known.name.eq_ignore_ascii_case(&variant.name)) {
                    Some(known) => {
                        ensure!(known.rule == variant.rule, "two different variants are named '{}'", known.name)
                    }
                    None => {
                        rules.variants.push(variant);
                        rules.sources.push(source);
                    }
                }
            }
        }
        for (control, argument) in rules.controls.iter_mut().zip(controls_by_buffer(controls)?) {
            let Some(argument) = argument else { continue };
            let mut loaded = load(argument, &rules.variants)?;
            ensure!(loaded.len() == 1, "a control is one variant, and '{argument}' is {}", loaded.len());
            *control = loaded.pop().map(|(variant, _)| variant);
        }
        Ok(rules)
    }

    /// One of the variants, with its own controls.
    pub fn only(&self, index: usize) -> Self {
        Self {
            variants: vec![self.variants[index].clone()],
            sources: vec![self.sources[index].clone()],
            controls: [None, None],
        }
    }

    pub fn source_of(&self, name: &str) -> Option<&str> {
        Some(&self.sources[self.variants.iter().position(|variant| variant.name == name)?])
    }

    pub fn need_configured_tiles(&self) -> bool {
        self.variants.iter().chain(self.controls.iter().flatten()).any(Variant::needs_configured_tiles)
    }
}

/// What a rule can refer to, for one launch of one shape.
pub fn facts<'a>(shape: &Shape, tile: Tile, configured: &'a [Tile], built: [i64; 2]) -> Facts<'a> {
    let ne11 = if shape.experts.is_some() { shape.activations_per_token() } else { shape.n };
    let [m, n, k, n_mats, n_used, ne11] =
        [shape.m, shape.n, shape.k, shape.n_mats(), shape.n_used(), ne11].map(|size| size as i64);
    Facts { tile, configured, m, n, k, n_mats, n_used, ne11, built }
}

/// A variant's padding of each buffer, rounded down to its step.
pub fn padding(variant: &Variant, facts: &Facts) -> Result<[i64; 2], padgate_variants::Error> {
    variant.padding(facts).map(|bytes| Buffer::ALL.map(|buffer| buffer.round_down(bytes[buffer as usize])))
}

/// What the arguments of `--control` name for each buffer.
pub fn controls_by_buffer(controls: &[String]) -> Result<[Option<&str>; 2]> {
    // A control for one buffer overrides one for both, in whichever order they come.
    let (single, both): (Vec<_>, Vec<_>) =
        controls.iter().partition(|text| text.contains('=') && !Path::new(text).exists());
    ensure!(both.len() < 2, "--control is given twice for both buffers; use BUFFER=VARIANT");
    let mut named = [both.first().map(|text| text.as_str()); 2];
    let mut seen = [false; 2];
    for (buffer, variant) in single.iter().filter_map(|text| text.split_once('=')) {
        let Ok(buffer) = buffer.trim().parse::<Buffer>() else {
            bail!(
                "--control names no buffer '{}'; {}",
                excerpt(buffer),
                alternatives(buffer, Buffer::ALL.map(Buffer::name))
            );
        };
        ensure!(!std::mem::replace(&mut seen[buffer as usize], true), "--control is given twice for {buffer}");
        named[buffer as usize] = Some(variant.trim());
    }
    Ok(named)
}
