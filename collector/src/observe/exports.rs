//! Where the symbols of one of a process's files lie in its memory.

use std::fs::File;

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, RelocationTarget, SymbolIndex};

use super::proc::Mapping;

pub struct Exports<'a> {
    file: ElfFile64<'a, Endianness, &'a ReadCache<File>>,
    /// The names, in one read, where the symbols would take one each.
    texts: &'a [u8],
    /// What to add to the file's addresses.
    bias: u64,
}

impl<'a> Exports<'a> {
    /// Lends `work` the symbols of the file behind a mapping of code. `None` if that cannot be read.
    pub fn with<T>(pid: u32, code: &Mapping, work: impl FnOnce(&Exports) -> Option<T>) -> Option<T> {
        let bytes = ReadCache::new(File::open(code.file(pid)?).ok()?);
        let file = ElfFile64::<Endianness, _>::parse(&bytes).ok()?;
        let (endian, end) = (file.endian(), code.offset + (code.addresses.end - code.addresses.start));
        let segment = file.elf_program_headers().iter().find(|header| {
            let (offset, len) = header.file_range(endian);
            let is_code = header.p_type(endian) == object::elf::PT_LOAD
                && header.p_flags(endian).contains(object::elf::PF_X);
            is_code && offset < end && code.offset < offset + len
        })?;
        let in_file = segment.p_offset(endian).wrapping_sub(segment.p_vaddr(endian));
        let bias = code.addresses.start.wrapping_sub(code.offset).wrapping_add(in_file);
        work(&Exports { texts: file.section_by_name(".dynstr")?.data().ok()?, file, bias })
    }

    /// The index and the value of a symbol that the file defines.
    fn symbol(&self, name: &str) -> Option<(SymbolIndex, u64)> {
        let found = self.file.dynamic_symbols().find(|symbol| {
            let text = self.texts.get(symbol.elf_symbol().st_name.get(self.file.endian()) as usize..);
            let rest = text.and_then(|text| text.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0)) && !symbol.is_undefined()
        });
        found.map(|symbol| (symbol.index(), symbol.address()))
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.bias.wrapping_add(self.symbol(name)?.1))
    }

    /// The entry through which the file calls a function of its own, which another file may stand in for.
    pub fn entry(&self, name: &str) -> Option<u64> {
        let target = RelocationTarget::Symbol(self.symbol(name)?.0);
        let (address, _) =
            self.file.dynamic_relocations()?.find(|(_, relocation)| relocation.target() == target)?;
        Some(self.bias.wrapping_add(address))
    }

    /// The entry that holds the distance of one of the file's thread-local variables from the thread pointer.
    pub fn thread_local_entry(&self, name: &str) -> Option<u64> {
        const TYPE: u32 = if cfg!(target_arch = "x86_64") { 18 } else { 1030 };
        let (index, offset) = self.symbol(name)?;
        let (address, _) = self.file.dynamic_relocations()?.find(|(_, relocation)| {
            let is_by_offset =
                relocation.target() == RelocationTarget::Absolute && relocation.addend() as u64 == offset;
            matches!(relocation.flags(), object::RelocationFlags::Elf { r_type } if r_type.0 == TYPE)
                && (is_by_offset || relocation.target() == RelocationTarget::Symbol(index))
        })?;
        Some(self.bias.wrapping_add(address))
    }
}
