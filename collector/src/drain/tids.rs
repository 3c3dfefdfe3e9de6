//! The threads of a process in another PID namespace, such as a container's, under the numbers that the kernel gives us
//! for their scheduling and samples.

use std::mem::offset_of;

use cutrace_ffi::wire::record::{Kind, Label, Labelled, OsCall};
use hashbrown::HashMap;

use crate::observe::proc;

pub struct Tids {
    pid: u32,
    ours_by_own: HashMap<u32, u32>,
}

impl Tids {
    pub fn new(pid: u32) -> Self {
        Self { pid, ours_by_own: HashMap::new() }
    }

    /// A thread that has ended before it was looked up keeps its own number.
    pub fn ours(&mut self, own: u64) -> u64 {
        if own != 0 && !self.ours_by_own.contains_key(&(own as u32)) {
            self.ours_by_own.extend(proc::tids_by_own_number(self.pid));
            self.ours_by_own.entry(own as u32).or_insert(own as u32);
        }
        self.ours_by_own.get(&(own as u32)).map_or(own, |&ours| ours.into())
    }

    /// The fields of a record that has a tid, with ours in its place.
    pub fn translate(&mut self, kind: Kind, fields: &[u64]) -> Option<Vec<u64>> {
        let labelled = || Labelled::from_number(*fields.get(offset_of!(Label, labelled) / 8)?);
        let at = match kind {
            Kind::ThreadStart => 0,
            Kind::OsCall => offset_of!(OsCall, holder) / 8,
            Kind::Label
                if matches!(
                    labelled()?,
                    Labelled::OsThread | Labelled::NvtxThread | Labelled::InheritedThreadName
                ) =>
            {
                offset_of!(Label, id) / 8
            }
            _ => return None,
        };
        let ours = self.ours(*fields.get(at)?);
        let mut fields = fields.to_vec();
        fields[at] = ours;
        Some(fields)
    }
}
