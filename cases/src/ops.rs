//! The default suite of `padgate test`.

use crate::{Case, WeightType};

/// For every type: each kind of kernel by its `n`, odd `m`, and experts. `K` is a `k` that fills no tile.
const EVERY_TYPE: [&str; 12] = [
    "MUL_MAT(m=16,n=1,k=256",
    "MUL_MAT(m=16,n=4,k=256",
    "MUL_MAT(m=32,n=9,k=256",
    "MUL_MAT(m=128,n=33,k=512",
    "MUL_MAT(m=129,n=2,k=1024",
    "MUL_MAT(m=67,n=25,k=512",
    "MUL_MAT(m=32,n=1,k=K",
    "MUL_MAT(m=32,n=25,k=K",
    "MUL_MAT_ID(n_mats=4,n_used=2,b=0,m=64,n=1,k=256",
    "MUL_MAT_ID(n_mats=8,n_used=4,b=1,m=64,n=5,k=256",
    "MUL_MAT_ID(n_mats=8,n_used=2,b=0,m=128,n=33,k=512",
    "MUL_MAT_ID(n_mats=4,n_used=4,b=1,m=67,n=17,k=K",
];

const COMMON_TYPES: [&str; 6] = ["f32", "f16", "bf16", "q4_0", "q8_0", "q4_K"];

/// For the common types: a few tokens on long rows, batches, permutations, views, other activations, and fused ops.
const FORMS: [&str; 18] = [
    "MUL_MAT(m=16,n=1,k=256,bs=[3,2],nr=[2,1]",
    "MUL_MAT(m=32,n=16,k=256,bs=[3,2],nr=[1,2]",
    "MUL_MAT(m=16,n=1,k=256,bs=[2,3],per=[0,2,1,3]",
    "MUL_MAT(m=32,n=8,k=256,bs=[2,3],per=[0,1,3,2]",
    "MUL_MAT(m=32,n=16,k=256,bs=[2,3],per=[0,3,2,1]",
    "MUL_MAT(m=16,n=1,k=256,bs=[2,1],nr=[4,1],k_v=512",
    "MUL_MAT(m=32,n=16,k=256,k_v=512",
    "MUL_MAT(m=32,n=3,k=256,bs=[3,1],m_v=48",
    "MUL_MAT(m=256,n=12,k=2048",
    "MUL_MAT(m=16,n=2,k=256,o=2",
    "MUL_MAT(m=16,n=2,k=256,type_b=f16",
    "MUL_MAT_ID(n_mats=4,n_used=2,b=0,m=32,n=17,k=256,m_v=64",
    "MUL_MAT_GLU(m=32,n=1,k=256",
    "MUL_MAT_GLU(m=128,n=33,k=512,glu_op=geglu",
    "MUL_MAT_GLU(n_mats=8,n_used=2,b=1,m=32,n=1,k=256,glu_op=reglu",
    "MUL_MAT_GLU(n_mats=8,n_used=2,b=1,m=128,n=33,k=512",
    "MOE_FFN(n_mats=4,n_used=2,b=1,m=256,n=1,k=256",
    "MOE_FFN(n_mats=4,n_used=2,b=1,m=256,n=33,k=256",
];

/// A type that the subject cannot make inputs of gets one case, which is refused by name.
pub fn op_cases(types: &[WeightType]) -> Vec<Case> {
    let cases = types.iter().flat_map(|WeightType { name, block_values, has_codec, .. }| {
        let forms = FORMS.iter().filter(|_| COMMON_TYPES.contains(&name.as_str()));
        let ragged = if *block_values == 1 { 232 } else { 5 * block_values };
        let templates = EVERY_TYPE.iter().chain(forms).take(if *has_codec { usize::MAX } else { 1 });
        templates.map(move |template| format!("{},type_a={name})", template.replace("k=K", &format!("k={ragged}"))))
    });
    cases.filter_map(|text| text.parse().ok()).collect()
}
