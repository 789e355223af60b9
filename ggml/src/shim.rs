//! Shared libraries made in memory, which hold nothing but a name and the addresses of our own functions.

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::path::PathBuf;

use anyhow::Result;
use nix::sys::memfd::{MFdFlags, memfd_create};
use object::write::elf::{FileHeader, ProgramHeader, Sym, Writer};
use object::{Endianness, elf};

const DYNAMIC_ENTRIES: usize = 7;

/// Writes a library into a file that lasts as long as the process, and gives a path to it.
pub fn create(soname: &str, symbols: &[(&str, usize)]) -> Result<PathBuf> {
    let mut file = File::from(memfd_create(soname, MFdFlags::MFD_CLOEXEC)?);
    file.write_all(&image(soname, symbols)?)?;
    // The loader knows a library by its path, so the descriptor's number must never be used again.
    Ok(format!("/proc/self/fd/{}", file.into_raw_fd()).into())
}

fn image(soname: &str, symbols: &[(&str, usize)]) -> Result<Vec<u8>> {
    let mut image = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut image);
    let soname = writer.add_dynamic_string(soname.as_bytes());
    let names: Vec<_> = symbols.iter().map(|(name, _)| writer.add_dynamic_string(name.as_bytes())).collect();
    let count = symbols.len() as u32 + 1;

    writer.reserve_file_header();
    writer.reserve_program_headers(3);
    // The loader reads no section headers, so none are written, but the writer wants to know of the sections.
    writer.reserve_hash_section_index();
    writer.reserve_dynsym_section_index();
    writer.reserve_dynstr_section_index();
    writer.reserve_dynamic_section_index();
    writer.reserve_null_dynamic_symbol_index();
    symbols.iter().for_each(|_| _ = writer.reserve_dynamic_symbol_index());
    let (hash, table, strings) = (writer.reserve_hash(count, count), writer.reserve_dynsym(), writer.reserve_dynstr()?);
    let dynamic = writer.reserve_dynamic(DYNAMIC_ENTRIES);
    let end = writer.reserved_len();

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_SYSV,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: elf::EM_X86_64,
        e_entry: 0,
        e_flags: Default::default(),
    })?;
    writer.write_align_program_headers();
    // Without the last of these, the loader would try to make the stack executable.
    for (p_type, start, p_align) in
        [(elf::PT_LOAD, 0, 4096), (elf::PT_DYNAMIC, dynamic, 8), (elf::PT_GNU_STACK, end, 16)]
    {
        writer.write_program_header(&ProgramHeader {
            p_type,
            p_flags: elf::PF_R | elf::PF_W,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: end - start,
            p_memsz: end - start,
            p_align,
        });
    }
    writer.write_hash(count, count, |index| Some(elf::hash(symbols[index.checked_sub(1)? as usize].0.as_bytes())));
    writer.write_null_dynamic_symbol();
    for (&(_, address), name) in symbols.iter().zip(names) {
        writer.write_dynamic_symbol(&Sym {
            section: None,
            st_name: writer.dynamic_string_offset(Some(name)),
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
            st_other: Default::default(),
            st_shndx: elf::SHN_ABS,
            st_value: address as u64,
            st_size: 0,
        });
    }
    writer.write_dynstr();
    writer.write_align_dynamic();
    writer.write_dynamic_string(elf::DT_SONAME, soname)?;
    for (tag, value) in [
        (elf::DT_HASH, hash),
        (elf::DT_SYMTAB, table),
        (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>() as u64),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, writer.dynstr_len().into()),
        (elf::DT_NULL, 0),
    ] {
        writer.write_dynamic(tag, value)?;
    }
    Ok(image)
}
