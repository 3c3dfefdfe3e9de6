//! Which of a thread's ranges make up a tree, and what they are called in it.

use cutrace_model::{GraphNode, RangeClass, Trace};
use cutrace_text::{layer_path, layer_stem, stem};

use super::tree::NameKind;
use crate::python::{self, Function};
use crate::timeline::Span;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Operators,
    /// A backward operator counts for the module of its forward one.
    Modules,
    PythonFunctions,
    /// Only the frames of the user's own code, which so get the time of the libraries that they call.
    OwnPython,
    /// Every range. Under them come the user's line of Python, and then the kernels that they launched, and the calls in which they left the GPU idle.
    Everything,
}

/// What a range is in a scope.
#[derive(Clone)]
pub(super) enum Role<Name> {
    Whole(Name),
    /// FSDP has a range before a module's forward pass and one after it, but none around it.
    Before(Name),
    After(Name),
}

fn module_role(text: &str) -> Option<Role<String>> {
    let of_fsdp = |start| Some(layer_stem(text.strip_prefix(start)?.split_once(')')?.0).into_owned());
    // The hooks of vLLM, SGLang and NVIDIA's examples print a dictionary.
    let of_hook = || Some(layer_stem(text.strip_prefix("{'Module': '")?.split_once('\'')?.0).into_owned());
    let whole = text
        .strip_prefix(python::MODULE)
        .map(|class| stem(class).to_owned())
        .or_else(of_hook)
        .map(Role::Whole);
    whole
        .or_else(|| of_fsdp("FSDP::pre_forward (").map(Role::Before))
        .or_else(|| of_fsdp("FSDP::post_forward (").map(Role::After))
}

pub(super) fn kind_of(trace: &Trace, range: &Span) -> NameKind {
    if range.class == RangeClass::Module || module_role(&trace.names.text(range.name)).is_some() {
        NameKind::Module
    } else if range.class == RangeClass::PythonFrame {
        NameKind::Python
    } else if range.is_operator() {
        NameKind::Operator
    } else {
        NameKind::Range
    }
}

impl Scope {
    pub(super) fn has_frame(self, frame: &str) -> bool {
        if self == Self::OwnPython {
            Function::is_users_frame(frame)
        } else {
            Function::parse(frame).is_some()
        }
    }

    /// The names under which the work of a graph's node goes, the outermost first.
    pub(super) fn path_of(self, trace: &Trace, node: &GraphNode) -> Vec<String> {
        let lines = |name| trace.names.text(name).lines().map(String::from).collect::<Vec<_>>().into_iter();
        let modules = || lines(node.modules).map(|path| layer_path(&path).into_owned());
        match self {
            Self::Operators => lines(node.operators).collect(),
            Self::Modules => modules().collect(),
            Self::PythonFunctions | Self::OwnPython => {
                lines(node.stack).filter(|line| self.has_frame(line)).collect()
            }
            Self::Everything => {
                let ranges = lines(node.ranges).map(|range| layer_stem(&range).into_owned());
                let line = lines(node.stack).rfind(|line| Function::is_users_frame(line));
                ranges.chain(modules()).chain(lines(node.operators)).chain(line).collect()
            }
        }
    }

    pub(super) fn role(self, trace: &Trace, range: &Span) -> Option<Role<String>> {
        let (text, is_a_frame) = (trace.names.text(range.name), range.class == RangeClass::PythonFrame);
        let name = match self {
            // `emit_nvtx` numbers all its operators, those of other libraries too.
            Self::Operators => {
                (range.is_operator() || text.contains(", op_id = ")).then(|| stem(&text).into())
            }
            Self::Modules | Self::Everything if range.class == RangeClass::Module => {
                Some(layer_path(&text).into())
            }
            Self::Modules => return module_role(&text),
            Self::PythonFunctions | Self::OwnPython => {
                (is_a_frame && self.has_frame(&text)).then(|| python::spell(&text))
            }
            Self::Everything if is_a_frame && !text.starts_with(python::MODULE) => Some(python::spell(&text)),
            Self::Everything => Some(layer_stem(&text).into()),
        };
        name.map(Role::Whole)
    }
}
