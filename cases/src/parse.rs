//! Reads a case from its name, or from the string that test-backend-ops prints.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::text::{alternatives, excerpt, is_plain_name};
use crate::{Case, Error, Experts, Shape, refuse, suite};

/// Parameters that are accepted only with the values that make a plain matmul.
const PLAIN: [(&str, &str); 13] = [
    ("type_b", "f32"),
    ("bs", "[1,1]"),
    ("nr", "[1,1]"),
    ("per", "[0,1,2,3]"),
    ("k_v", "0"),
    ("v", "0"),
    ("o", "1"),
    ("src_overlap", "0"),
    ("m_v", "0"),
    ("pad", "0"),
    ("offset_a", "0"),
    ("ids_offset", "0"),
    ("skip", "0"),
];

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

    fn experts(&mut self) -> Result<Experts, Error> {
        let broadcast = match self.0.remove("b").map(|value| value.to_lowercase()).as_deref() {
            None | Some("0" | "false") => false,
            Some("1" | "true") => true,
            Some(other) => refuse!("b={} is not 0 or 1", excerpt(other)),
        };
        Ok(Experts { n_mats: self.size("n_mats")?, n_used: self.size("n_used")?, broadcast })
    }

    pub fn into_shape(mut self, op: &str) -> Result<Shape, Error> {
        let experts = match op.trim().to_uppercase().as_str() {
            "MUL_MAT" => None,
            "MUL_MAT_ID" => Some(self.experts()?),
            _ => refuse!("unknown op '{}'; {}", excerpt(op.trim()), alternatives(op, ["MUL_MAT", "MUL_MAT_ID"])),
        };
        let weight_type = self.take("type_a")?;
        if !is_plain_name(&weight_type) {
            refuse!("unknown type '{}'", excerpt(&weight_type));
        }
        let shape = Shape { weight_type, experts, m: self.size("m")?, n: self.size("n")?, k: self.size("k")? };
        for (name, value) in &self.0 {
            match PLAIN.iter().find(|(known, _)| known == name) {
                Some((_, plain)) if plain.eq_ignore_ascii_case(value) => {}
                Some((_, plain)) => refuse!("{name}={} is not supported; only {name}={plain} is", excerpt(value)),
                None => refuse!("{} has no parameter '{}'", op.trim(), excerpt(name)),
            }
        }
        shape.check().map(|()| shape)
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
