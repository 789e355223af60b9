//! Reads a case from its name, or from the string that test-backend-ops prints.

use std::collections::BTreeMap;
use std::str::FromStr;

use strum::VariantNames;

use crate::text::{alternatives, excerpt, is_plain_name};
use crate::{Case, Error, Experts, Form, Fusion, Glu, Shape, refuse, suite};

/// Each op, as [`Shape::op`] names it.
pub const OPS: [&str; 4] = ["MUL_MAT", "MUL_MAT_ID", "MUL_MAT_GLU", "MOE_FFN"];

/// Parameters of upstream's fused test that are accepted only with these values.
const UNFUSED: [(&str, &str); 5] =
    [("with_bias", "0"), ("with_gate", "1"), ("with_lane_scale", "0"), ("batch_dims", "[1,1]"), ("skip", "0")];

/// An op's parameters, with names in lower case.
pub(crate) struct Parameters(pub BTreeMap<String, String>);

impl Parameters {
    fn parse(text: &str) -> Result<Self, Error> {
        let (mut depth, mut values) = (0, BTreeMap::new());
        let separator = move |character| {
            depth += i32::from(character == '[') - i32::from(character == ']');
            character == ',' && depth == 0
        };
        for pair in text.split(separator).filter(|pair| !pair.trim().is_empty()) {
            let Some((name, value)) = pair.split_once('=') else { refuse!("'{}' is not name=value", excerpt(pair)) };
            if values.insert(name.trim().to_lowercase(), value.split_whitespace().collect()).is_some() {
                refuse!("{} is given twice", excerpt(name.trim()));
            }
        }
        Ok(Self(values))
    }

    fn take(&mut self, name: &str) -> Result<String, Error> {
        self.0.remove(name).ok_or_else(|| Error(format!("{name} is missing")))
    }

    fn size(&mut self, name: &str) -> Result<u64, Error> {
        let value = self.take(name)?;
        value.parse().map_err(|_| Error(format!("{name}={} is not a whole number within the limit", excerpt(&value))))
    }

    fn size_or(&mut self, name: &str, plain: u64) -> Result<u64, Error> {
        if self.0.contains_key(name) { self.size(name) } else { Ok(plain) }
    }

    fn flag(&mut self, name: &str) -> Result<bool, Error> {
        match self.0.remove(name).map(|value| value.to_lowercase()).as_deref() {
            None | Some("0" | "false") => Ok(false),
            Some("1" | "true") => Ok(true),
            Some(other) => refuse!("{name}={} is not 0 or 1", excerpt(other)),
        }
    }

    fn list<const N: usize>(&mut self, name: &str, plain: [u64; N]) -> Result<[u64; N], Error> {
        let Some(text) = self.0.remove(name) else { return Ok(plain) };
        let numbers: Option<Vec<_>> =
            text.trim_matches(['[', ']']).split(',').map(|number| number.parse().ok()).collect();
        numbers
            .and_then(|numbers| numbers.try_into().ok())
            .ok_or_else(|| Error(format!("{name}={} is not a list of {N} numbers", excerpt(&text))))
    }

    fn type_name(&mut self, name: &str) -> Result<String, Error> {
        let value = self.take(name)?;
        if is_plain_name(&value) { Ok(value) } else { refuse!("unknown type '{}'", excerpt(&value)) }
    }

    fn experts(&mut self) -> Result<Experts, Error> {
        Ok(Experts { n_mats: self.size("n_mats")?, n_used: self.size("n_used")?, broadcast: self.flag("b")? })
    }

    /// Upstream's fused test says `type`, and has `m` for tokens and `n` for rows.
    fn translate_fusion(&mut self) -> Result<(), Error> {
        let Some(weight_type) = self.0.remove("type") else { return Ok(()) };
        let renamed = [("type_a", weight_type), ("n", self.take("m")?), ("m", self.take("n")?)];
        self.0.extend(renamed.map(|(name, value)| (name.to_owned(), value)));
        if !self.flag("use_id")? {
            self.0.retain(|name, _| !["n_mats", "n_used", "b"].contains(&name.as_str()));
        }
        match UNFUSED.into_iter().find(|(name, only)| self.0.remove(*name).is_some_and(|value| value != *only)) {
            Some((name, only)) => refuse!("only {name}={only} is supported"),
            None => Ok(()),
        }
    }

    fn glu(&mut self) -> Result<Glu, Error> {
        let Some(name) = self.0.remove("glu_op") else { return Ok(Glu::Swiglu) };
        // Upstream prints its number.
        let name = name.parse().ok().and_then(|number: usize| Glu::VARIANTS.get(number).copied()).unwrap_or(&name);
        name.parse().map_err(|_| {
            Error(format!(
                "glu_op={} is not supported; {}",
                excerpt(name),
                alternatives(name, Glu::VARIANTS.iter().copied())
            ))
        })
    }

    pub fn into_shape(mut self, op: &str) -> Result<Shape, Error> {
        let mut form = Form::default();
        let is_routed = match op.trim().to_uppercase().as_str() {
            "MUL_MAT" => {
                (form.bs, form.nr, form.per) =
                    (self.list("bs", form.bs)?, self.list("nr", form.nr)?, self.list("per", form.per)?);
                // Before `k_v`, `v=1` meant rows twice as long.
                let doubled = if self.flag("v")? {
                    self.0.get("k").and_then(|k| k.parse::<u64>().ok()?.checked_mul(2))
                } else {
                    None
                };
                (form.k_v, form.m_v, form.o) =
                    (self.size_or("k_v", doubled.unwrap_or(0))?, self.size_or("m_v", 0)?, self.size_or("o", 1)?);
                (form.pad, form.offset_a) = (self.size_or("pad", 0)?, self.size_or("offset_a", 0)?);
                (form.src_overlap, form.weights) = (self.flag("src_overlap")?, self.flag("weights")?);
                false
            }
            "MUL_MAT_ID" => {
                (form.m_v, form.o) = (self.size_or("m_v", 0)?, self.size_or("o", 1)?);
                (form.ids_offset, form.skip, form.dup) =
                    (self.flag("ids_offset")?, self.flag("skip")?, self.flag("dup")?);
                true
            }
            "MUL_MAT_GLU" | "MUL_MAT_VEC_FUSION" | "MUL_MAT_FUSION" => {
                self.translate_fusion()?;
                form.fusion = Some(Fusion::Glu(self.glu()?));
                self.0.contains_key("n_mats")
            }
            "MOE_FFN" => {
                form.fusion = Some(Fusion::Ffn);
                true
            }
            _ => refuse!("unknown op '{}'; {}", excerpt(op.trim()), alternatives(op, OPS)),
        };
        form.compute = self.flag("compute")?;
        if self.0.contains_key("type_b") {
            form.type_b = self.type_name("type_b")?.to_lowercase();
        }
        let (experts, weight_type) = (is_routed.then(|| self.experts()).transpose()?, self.type_name("type_a")?);
        let shape = Shape { weight_type, experts, m: self.size("m")?, n: self.size("n")?, k: self.size("k")?, form };
        match self.0.keys().next() {
            Some(name) => refuse!("{} has no parameter '{}'", op.trim(), excerpt(name)),
            None => shape.check().map(|()| shape),
        }
    }
}

impl FromStr for Shape {
    type Err = Error;

    /// A result after the string, such as `: OK`, is ignored.
    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('(').and_then(|(op, rest)| Some((op, rest.split_once(')')?)));
        match parts {
            Some((op, (parameters, after))) if after.trim().is_empty() || after.starts_with(':') => {
                Parameters::parse(parameters)?.into_shape(op)
            }
            _ => refuse!("a case string looks like MUL_MAT(type_a=q4_0,type_b=f32,m=128,n=16,k=512)"),
        }
    }
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if text.contains(['(', '=']) {
            let shape = text.parse().map_err(|cause| Error(format!("case '{}': {cause}", excerpt(text))))?;
            return Ok(Self { name: None, shape });
        }
        let named = suite::named_cases();
        match named.iter().find(|case| case.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(text))) {
            Some(case) => Ok(case.clone()),
            None => {
                let others = alternatives(text, named.iter().filter_map(|case| case.name.as_deref()));
                refuse!("no case is named '{}'; {others}", excerpt(text))
            }
        }
    }
}
