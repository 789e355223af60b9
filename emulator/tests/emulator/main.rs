//! Each expected value is worked out from the PTX specification's definition, one thread at a time.
#![allow(unsafe_code)]

mod control;
mod hazards;
mod memory;
mod narrow;
mod scalar;
mod warp_wide;

use padgate_emulator::{Launch, Module, Regions, Scrutiny, Stop, Trace, VectorUnit};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// The 32-bit words of memory that each thread has.
const WORDS: usize = 16;
type Words = [u32; WORDS];

fn random(threads: usize, seed: u64) -> Vec<Words> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    (0..threads).map(|_| std::array::from_fn(|_| generator.next_u32())).collect()
}

/// A kernel in which `%own` points to the thread's words, `%base` to the first thread's, and `%t` is its index.
fn module(declarations: &str, body: &str) -> Module {
    Module::new(format!(
        ".version 8.0\n.target sm_80\n{declarations}\n.visible .entry test_other()\n{{\ntrap;\n}}\n\
         .visible .entry test(\n.param .u64 .ptr .align 1 test_param_0\n)\n{{\n\
         .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %r<32>; .reg .b64 %own, %base, %x<8>; // registers\n\
         ld.param.u64 %base, [test_param_0]; cvta.to.global.u64 %base, %base;\n\
         mov.u32 %t, %tid.x; mad.lo.u32 %t, %ctaid.x, %ntid.x, %t; mad.wide.u32 %own, %t, {}, %base;\n{body}\n}}",
        4 * WORDS
    ))
}

/// Runs a thread for each item of `memory`, in blocks of `block`. Every vector unit has to give the same, with
/// the race check and without it.
fn launch(module: &Module, memory: &[Words], block: usize) -> Result<(Vec<Words>, Trace, u64), Stop> {
    let run = |(host_threads, unit)| {
        let mut memory = memory.to_vec();
        let range = memory.as_mut_ptr_range();
        let (start, end) = (range.start.expose_provenance() as u64, range.end.addr() as u64);
        // SAFETY: nothing else uses the vector during the launch.
        let regions = unsafe { Regions::new(std::iter::once(start..end).collect()) };
        let (grid, block) = ([(memory.len() / block) as u32, 1, 1], [block as u32, 1, 1]);
        let (arguments, scrutiny) =
            (&[start.to_le_bytes().into()], Scrutiny { races: host_threads > 1, barriers: true, fill: 0 });
        let launch = Launch { grid, block, dynamic_shared_bytes: 4096, arguments, scrutiny, first_block: 0 };
        let trace = module.kernel_for("test", unit)?.launch(&launch, &regions, host_threads).map_err(|own| own.stop)?;
        Ok((memory, trace, start))
    };
    let units = VectorUnit::available().chain([VectorUnit::best()]);
    let mut results = (1..).zip(units).map(run).collect::<Result<Vec<_>, Stop>>()?;
    assert!(results.iter().all(|result| result.0 == results[0].0), "the vector units differ");
    Ok(results.swap_remove(results.len() - 1))
}

/// Runs one block.
fn run(body: &str, memory: &[Words]) -> Result<Vec<Words>, Stop> {
    let module = module(".extern .shared .align 16 .b8 dynamic[];", body);
    launch(&module, memory, memory.len()).map(|(memory, ..)| memory)
}

/// Runs `body` with `%r0` to `%r15` loaded from the thread's words, and stores them back.
fn with_registers(body: &str, memory: &[Words]) -> Vec<Words> {
    let each = |line: fn(usize) -> String| (0..WORDS).map(line).collect::<String>();
    let loads = each(|word| format!("ld.global.b32 %r{word}, [%own+{}];", 4 * word));
    let stores = each(|word| format!("st.global.b32 [%own+{}], %r{word};", 4 * word));
    run(&format!("{loads}\n{body}\n{stores}"), memory).unwrap()
}
