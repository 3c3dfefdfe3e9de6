//! How reports spell the names of kernels, calls, ranges and kinds of memory.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cutrace_text::{layer_stem, stem};
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::python;
use crate::texts::Digest;
use cutrace_ffi::python::MODULE;
use cutrace_model::{
    Annotation, Direction, Frame, GpuWork, MemoryKind, NameId, Operation, StackId, Style, Trace, WHOLE_GRAPH,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Spelling {
    Demangled,
    Base,
    Mangled,
    /// A call of the runtime, without a version such as `_v7000`.
    Unversioned,
    /// A range, without what differs from one instance to the next.
    Stem,
    /// A range's stem, without the number of its layer.
    Layers,
}

impl Spelling {
    pub fn of(self, trace: &Trace, id: NameId) -> String {
        let name = trace.names.text(id);
        match self {
            _ if name.is_empty() => "(unnamed)".into(),
            Self::Demangled => trace.names.demangled(id),
            Self::Base => trace.names.base_name(id),
            Self::Mangled => name.into(),
            Self::Unversioned => match name.rsplit_once("_v") {
                Some((stem, version)) if version.len() >= 4 && version.parse::<u32>().is_ok() => stem.into(),
                _ => name.into(),
            },
            Self::Stem => stem(&name).into(),
            Self::Layers => layer_stem(&name).into(),
        }
    }
}

pub(crate) fn is_named_like_a_step(name: &str) -> bool {
    const WORDS: [&str; 8] =
        ["step", "iteration", "iter", "frame", "request", "batch", "profilerstep", "tick"];
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split(|letter: char| !letter.is_alphanumeric()).collect();
    words.iter().any(|word| WORDS.contains(word))
        && !words.iter().any(|word| ["wait", "load", "fetch", "next", "get", "optimizer"].contains(word))
}

pub(crate) fn is_named_like_a_wait(name: &str) -> bool {
    let name = name.to_lowercase();
    name.split(|letter: char| !letter.is_alphanumeric())
        .any(|word| ["wait", "waiting", "await", "poll", "spin"].contains(&word))
}

/// Gives one id to all names that are spelled alike. Its clones give the same ids, so that partial results merge.
#[derive(Clone, Default)]
pub(crate) struct Synonyms {
    by_name: HashMap<NameId, NameId>,
    by_text: Arc<Mutex<HashMap<Digest, NameId>>>,
}

impl Synonyms {
    /// The first name that was seen with this one's spelling.
    #[inline]
    pub fn first(&mut self, trace: &Trace, name: NameId, spelling: Spelling) -> NameId {
        self.by_name.get(&name).copied().unwrap_or_else(|| self.add(trace, name, spelling))
    }

    #[cold]
    fn add(&mut self, trace: &Trace, name: NameId, spelling: Spelling) -> NameId {
        let text = Digest::of(&spelling.of(trace, name));
        let first = *self.by_text.lock().entry(text).or_insert(name);
        self.by_name.insert(name, first);
        first
    }
}

pub(crate) const NAME_AND_RANGE_ARGUMENTS: &[&str] = &["base", "mangled", "nvtx-name", STEM, "layers"];

/// Names kernels as a report's arguments ask.
#[derive(Clone)]
pub(crate) struct KernelNamer {
    spelling: Spelling,
    /// `Some` if the range around each launch is a part of the name.
    ranges: Option<RangeNamer>,
    alike: Synonyms,
}

/// What a kernel, or a whole graph, is called in a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct KernelName {
    spelling: Spelling,
    range: Option<(NameId, Option<Spelling>)>,
    kernel: Option<NameId>,
}

impl KernelNamer {
    pub fn new(arguments: &[String]) -> Self {
        let has = |wanted| arguments.iter().any(|argument| argument == wanted);
        let spelling = if has("mangled") {
            Spelling::Mangled
        } else if has("base") {
            Spelling::Base
        } else {
            Spelling::Demangled
        };
        Self {
            spelling,
            ranges: has("nvtx-name").then(|| RangeNamer::new(arguments)),
            alike: Synonyms::default(),
        }
    }

    /// `None` for a memory operation.
    pub fn name(&mut self, trace: &Trace, work: &GpuWork) -> Option<KernelName> {
        let kernel = match work.operation {
            Operation::Kernel(kernel) => Some(self.alike.first(trace, kernel.name, self.spelling)),
            Operation::CommandBuffer { name } => Some(name),
            Operation::Graph => None,
            Operation::Copy(_) | Operation::Memset { .. } => return None,
        };
        Some(KernelName {
            spelling: self.spelling,
            range: work
                .launch
                .and_then(|launch| launch.range)
                .zip(self.ranges.as_mut())
                .map(|(range, namer)| (namer.fold(trace, range), namer.folding)),
            kernel,
        })
    }
}

impl KernelName {
    pub fn text(&self, trace: &Trace) -> String {
        let name = self.kernel.map_or(WHOLE_GRAPH.into(), |kernel| self.spelling.of(trace, kernel));
        self.range
            .map_or(name.clone(), |(range, folding)| format!("{}/{name}", spell_range(trace, range, folding)))
    }
}

pub const STEM: &str = "stem";
pub(crate) const RANGE_ARGUMENTS: &[&str] = &[STEM, "layers"];
pub(crate) const KERNEL_AND_RANGE_ARGUMENTS: &[&str] = &["base", "mangled", STEM, "layers"];

/// Names ranges as a report's arguments ask.
#[derive(Clone)]
pub(crate) struct RangeNamer {
    /// `None` keeps each name whole.
    folding: Option<Spelling>,
    alike: Synonyms,
}

impl RangeNamer {
    pub fn new(arguments: &[String]) -> Self {
        let has = |wanted| arguments.iter().any(|argument| argument == wanted);
        let folding =
            if has("layers") { Some(Spelling::Layers) } else { has(STEM).then_some(Spelling::Stem) };
        Self { folding, alike: Synonyms::default() }
    }

    #[inline]
    fn fold(&mut self, trace: &Trace, name: NameId) -> NameId {
        self.folding.map_or(name, |spelling| self.alike.first(trace, name, spelling))
    }

    #[inline]
    pub fn name(&mut self, trace: &Trace, annotation: &Annotation, style: &Style) -> RangeName {
        RangeName {
            domain: annotation.domain,
            name: self.fold(trace, annotation.name),
            is_push_pop: matches!(style, Style::PushPop { .. }),
            folding: self.folding,
        }
    }
}

fn spell_range(trace: &Trace, name: NameId, folding: Option<Spelling>) -> Cow<'_, str> {
    folding.map_or_else(|| trace.names.text(name), |spelling| spelling.of(trace, name).into())
}

/// What a range is called in a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RangeName {
    pub domain: NameId,
    pub name: NameId,
    pub is_push_pop: bool,
    folding: Option<Spelling>,
}

/// The other fields seldom tell two apart, and this is hashed for every range of a trace.
impl Hash for RangeName {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.name.0 ^ self.domain.0.rotate_left(16));
    }
}

impl RangeName {
    pub fn text(&self, trace: &Trace) -> String {
        format!("{}:{}", trace.names.text(self.domain), spell_range(trace, self.name, self.folding))
    }

    pub fn style(&self) -> &'static str {
        if self.is_push_pop { "PushPop" } else { "StartEnd" }
    }
}

/// `None` for a kernel or a graph.
pub fn memory_operation(operation: &Operation) -> Option<&'static str> {
    Some(match operation {
        Operation::Kernel(_) | Operation::Graph | Operation::CommandBuffer { .. } => return None,
        Operation::Memset { .. } => "[CUDA memset]",
        Operation::Copy(copy) => match copy.direction {
            Direction::Unknown => "[CUDA memcpy Unknown]",
            Direction::HostToDevice => "[CUDA memcpy Host-to-Device]",
            Direction::DeviceToHost => "[CUDA memcpy Device-to-Host]",
            Direction::HostToArray => "[CUDA memcpy Host-to-Array]",
            Direction::ArrayToHost => "[CUDA memcpy Array-to-Host]",
            Direction::ArrayToArray => "[CUDA memcpy Array-to-Array]",
            Direction::ArrayToDevice => "[CUDA memcpy Array-to-Device]",
            Direction::DeviceToArray => "[CUDA memcpy Device-to-Array]",
            Direction::DeviceToDevice => "[CUDA memcpy Device-to-Device]",
            Direction::HostToHost => "[CUDA memcpy Host-to-Host]",
            Direction::PeerToPeer => "[CUDA memcpy Peer-to-Peer]",
            Direction::UnifiedHostToDevice => "[CUDA memcpy Unified Host-to-Device]",
            Direction::UnifiedDeviceToHost => "[CUDA memcpy Unified Device-to-Host]",
            Direction::UnifiedDeviceToDevice => "[CUDA memcpy Unified Device-to-Device]",
        },
    })
}

/// The innermost functions of a stack that tell the user something: its Python functions if it has any, or else
/// those from the first that is outside the system's runtimes.
pub(crate) fn callers(trace: &Trace, stack: StackId) -> Vec<NameId> {
    const SHOWN: usize = 3;
    const RUNTIMES: [&str; 7] =
        ["libc.", "libc-", "libpthread", "libstdc++", "libcuda", "libtrace", "[vdso]"];
    let frames = trace.stacks.get(stack);
    let module = |frame: &Frame| trace.names.get(frame.module).rsplit('/').next().unwrap_or_default();
    let has_python = frames.iter().any(|frame| module(frame) == MODULE);
    let first = frames.iter().position(|frame| {
        !module(frame).is_empty() && !RUNTIMES.iter().any(|start| module(frame).starts_with(start))
    });
    let telling = frames[first.unwrap_or(0)..].iter().filter(|frame| !has_python || module(frame) == MODULE);
    let own = telling.enumerate().take_while(|(at, frame)| *at == 0 || !module(frame).starts_with("libc."));
    own.take(SHOWN).map(|(_, frame)| frame.function).collect()
}

pub(crate) fn spell_callers(trace: &Trace, callers: &[NameId]) -> String {
    callers
        .iter()
        .map(|&name| crate::table::shorten(&python::spell_briefly(trace.names.get(name)), 70))
        .collect::<Vec<_>>()
        .join(" < ")
}

pub fn memory_kind(kind: MemoryKind) -> &'static str {
    ["Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"]
        [kind as usize]
}
