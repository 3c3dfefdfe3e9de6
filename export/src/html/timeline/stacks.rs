//! The stacks that were taken at calls.

use crate::html::text::clipped;
use cutrace_ffi::python::MODULE;
use cutrace_model::{Frame, Nanos, StackId, ThreadId, Trace};

const LONGEST_FRAME: usize = 500;

/// Each stack has the thread and the start of its call.
#[derive(Default)]
pub struct CallStacks {
    pub python: Vec<(ThreadId, Nanos, StackId)>,
    pub native: Vec<(ThreadId, Nanos, StackId)>,
}

impl CallStacks {
    pub fn arrange(&mut self) {
        self.python.sort_unstable();
        self.native.sort_unstable();
    }

    /// The first Python stack and the first native one in a call. One of the runtime has those of the driver's inside it.
    pub fn of_call(&self, thread: ThreadId, start: Nanos, end: Nanos) -> [Option<StackId>; 2] {
        [&self.python, &self.native].map(|all| {
            let first = all.get(all.partition_point(|taken| (taken.0, taken.1) < (thread, start)))?;
            (first.0 == thread && (first.1 < end || first.1 == start)).then_some(first.2)
        })
    }
}

/// Such as "main (app)". A frame of Python has its file in its name.
pub fn spell(trace: &Trace, frame: Frame) -> String {
    let (function, module) = (trace.names.text(frame.function), trace.names.text(frame.module));
    let function = clipped(&function, LONGEST_FRAME);
    match module.rsplit('/').next().filter(|file| !["", MODULE].contains(file)) {
        Some(file) => format!("{function} ({})", clipped(file, LONGEST_FRAME)),
        None => function,
    }
}
