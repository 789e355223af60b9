//! The matmuls of a model, from the headers of its GGUF files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use crate::{Error, Experts, Form, Shape, WeightType, refuse};

const MAX_ITEMS: u64 = 1 << 24;
const MAX_NAME_BYTES: u64 = 1 << 16;
const MAX_NESTING: u32 = 4;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// The bytes of each kind of value, by its number.
const VALUE_BYTES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];
/// Tensors of two dimensions that are looked up, convolved or added, and never multiplied.
const NOT_MULTIPLIED: [&str; 7] =
    ["norm", "conv", "pos_embd", "position_embd", "token_types", "patch_embd", "per_layer_token_embd"];

struct Tensor {
    name: String,
    sizes: Vec<u64>,
    type_id: u32,
    offset: u64,
}

#[derive(Default)]
struct Header {
    experts_used: u64,
    parts: u64,
    tensors: Vec<Tensor>,
    /// What the file has after its header.
    body_bytes: u64,
}

struct Reader(BufReader<File>);

fn invalid<T>(cause: &str) -> io::Result<T> {
    Err(io::Error::other(cause))
}

impl Reader {
    fn number(&mut self, bytes: u64) -> io::Result<u64> {
        let mut value = [0; 8];
        self.0.read_exact(&mut value[..bytes as usize]).map(|()| u64::from_le_bytes(value))
    }

    fn count(&mut self, bytes: u64, limit: u64) -> io::Result<u64> {
        let count = self.number(bytes)?;
        if count > limit { invalid(&format!("a count of {count} is over the limit of {limit}")) } else { Ok(count) }
    }

    fn name(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.count(8, MAX_NAME_BYTES)? as usize];
        self.0.read_exact(&mut bytes).map(|()| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Gives a number's bits or the greatest in an array, and skips anything else.
    fn value(&mut self, kind: u32, depth: u32) -> io::Result<u64> {
        match (kind, VALUE_BYTES.get(kind as usize)) {
            (STRING, _) => self.count(8, 1 << 32).and_then(|bytes| self.0.seek_relative(bytes as i64)).map(|()| 0),
            (ARRAY, _) if depth < MAX_NESTING => {
                let (kind, count) = (self.number(4)? as u32, self.count(8, MAX_ITEMS)?);
                (0..count).try_fold(0, |greatest, _| Ok(self.value(kind, depth + 1)?.max(greatest)))
            }
            (_, Some(&bytes @ 1..)) => self.number(bytes),
            _ => invalid("a value is of an unknown kind, or nested too deeply"),
        }
    }

    fn header(&mut self) -> io::Result<Header> {
        if self.number(4)?.to_le_bytes()[..4] != *b"GGUF" {
            return invalid("it is not a GGUF file");
        } else if !(2..=3).contains(&self.number(4)?) {
            return invalid("it is not little-endian GGUF of version 2 or 3");
        }
        let (tensors, values, mut header, mut alignment) =
            (self.count(8, MAX_ITEMS)?, self.count(8, MAX_ITEMS)?, Header::default(), 32);
        for _ in 0..values {
            let (key, kind) = (self.name()?, self.number(4)? as u32);
            let value = self.value(kind, 0)?;
            match key.as_str() {
                "general.alignment" => alignment = value.clamp(1, 1 << 30),
                "split.count" => header.parts = value,
                _ if key.ends_with(".expert_used_count") => header.experts_used = value,
                _ => {}
            }
        }
        for _ in 0..tensors {
            let name = self.name()?;
            let sizes = (0..self.count(4, 4)?).map(|_| self.number(8)).collect::<io::Result<_>>()?;
            header.tensors.push(Tensor { name, sizes, type_id: self.number(4)? as u32, offset: self.number(8)? });
        }
        header.body_bytes =
            self.0.get_ref().metadata()?.len().saturating_sub(self.0.stream_position()?.next_multiple_of(alignment));
        Ok(header)
    }
}

fn read(path: &Path) -> Result<Header, Error> {
    File::open(path).and_then(|file| Reader(BufReader::with_capacity(1 << 16, file)).header()).map_err(|cause| {
        let cause =
            if cause.kind() == io::ErrorKind::UnexpectedEof { "it is truncated".to_owned() } else { cause.to_string() };
        Error(format!("cannot read the model {}: {cause}", path.display()))
    })
}

/// All the files of a split model, from the name of any one.
fn parts(path: &Path, count: u64) -> Result<Vec<PathBuf>, Error> {
    let suffix = format!("-of-{count:05}.gguf");
    match path.to_str().and_then(|path| path.strip_suffix(&suffix)?.rsplit_once('-')) {
        _ if count <= 1 => Ok(vec![path.to_owned()]),
        Some((stem, _)) if count <= 99_999 => {
            Ok((1..=count).map(|part| format!("{stem}-{part:05}{suffix}").into()).collect())
        }
        _ => refuse!("{} is one of {count} parts, and its name does not end like -00001{suffix}", path.display()),
    }
}

/// Each different matmul of a model, with `n` = 1.
pub fn model_shapes(path: &Path, types: &[WeightType]) -> Result<Vec<Shape>, Error> {
    let (mut experts_used, mut tensors) = (0, Vec::new());
    for part in parts(path, read(path)?.parts)? {
        let header = read(&part)?;
        experts_used = experts_used.max(header.experts_used);
        for tensor in header.tensors {
            let of = types.iter().find(|known| known.id == tensor.type_id);
            let values = tensor.sizes.iter().fold(1u64, |product, &size| product.saturating_mul(size));
            let bytes = of.map_or(0, |of| (values / of.block_values).saturating_mul(of.block_bytes));
            if tensor.offset.saturating_add(bytes) > header.body_bytes {
                refuse!("cannot read the model {}: it is truncated", part.display());
            }
            tensors.push((of.map_or(format!("type{}", tensor.type_id), |of| of.name.clone()), tensor));
        }
    }
    // A model with no output tensor multiplies by its embeddings.
    let has_output = tensors.iter().any(|(_, tensor)| tensor.name == "output.weight");
    let mut shapes = Vec::new();
    for (weight_type, Tensor { name, sizes, .. }) in tensors {
        let is_skipped =
            NOT_MULTIPLIED.iter().any(|part| name.contains(part)) || (has_output && name == "token_embd.weight");
        let (k, m, count) = match sizes[..] {
            _ if is_skipped || !name.ends_with(".weight") => continue,
            [k, m] => (k, m, 1),
            [k, m, count] => (k, m, count),
            _ => continue,
        };
        let experts = name.contains("exps").then_some(Experts {
            n_mats: count,
            n_used: experts_used,
            broadcast: !name.contains("down"),
        });
        let form = Form { bs: [if experts.is_some() { 1 } else { count }, 1], ..Form::default() };
        let shape = Shape { weight_type, experts, m, n: 1, k, form };
        shape
            .check()
            .map_err(|cause| Error(format!("{}, tensor {}: {cause}", path.display(), crate::text::excerpt(&name))))?;
        if !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    if shapes.is_empty() { refuse!("the model {} has no matmul", path.display()) } else { Ok(shapes) }
}
