//! The lines of Python that a ring's records refer to, and the stacks that those make.

use std::sync::Arc;

use cutrace_ffi::wire::record::PYTHON_LINE_LIMIT;
use cutrace_ffi::wire::ring::Corrupt;
use hashbrown::HashMap;

use crate::observe::PythonStack;

#[derive(Default)]
pub struct PythonLines {
    /// By their numbers in the ring.
    lines: Vec<Arc<str>>,
    stacks: HashMap<Box<[u16]>, Arc<PythonStack>>,
}

impl PythonLines {
    /// Numbers are given in order, and start again from 0 when they have run out.
    pub fn define(&mut self, number: u64, text: &[u8]) -> Result<(), Corrupt> {
        if number == 0 {
            *self = Self::default();
        }
        if number > self.lines.len() as u64 || number >= PYTHON_LINE_LIMIT as u64 {
            return Err(Corrupt);
        }
        // A jump out of a signal's handler may have kept the thread from noting that it had sent this number.
        self.lines.truncate(number as usize);
        self.lines.push(String::from_utf8_lossy(text).into());
        Ok(())
    }

    /// `words` are the number of frames, and then the numbers of their lines.
    pub fn stack(&mut self, words: &[u64]) -> Result<Arc<PythonStack>, Corrupt> {
        let (&count, numbers) = words.split_first().ok_or(Corrupt)?;
        let numbers: &[u16] = bytemuck::cast_slice(numbers).get(..count as usize).ok_or(Corrupt)?;
        if let Some(known) = self.stacks.get(numbers) {
            return Ok(known.clone());
        } else if PythonStack::is_cache_full(self.stacks.len()) {
            self.stacks.clear();
        }
        let lines = numbers.iter().map(|&number| self.lines.get(usize::from(number)).cloned().ok_or(Corrupt));
        let stack = PythonStack::new(lines.collect::<Result<Vec<_>, _>>()?.into_iter());
        Ok(self.stacks.entry(numbers.into()).or_insert(stack).clone())
    }
}
