//! What an event is called on the timeline, and its colour.

use cutrace_analysis::Cause;
use cutrace_analysis::diagnosis::{PathKind, PathSubject, words};
use cutrace_analysis::python;
use cutrace_analysis::spelling::Spelling;
use cutrace_analysis::timeline::WorkName;
use cutrace_model::{NameId, RangeClass, Trace};
use cutrace_text::stem;

/// In the order of the legend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Colour {
    Compute,
    Communication,
    Copies,
    Pass,
    Step,
    SlowStep,
    Range,
    Module,
    Operator,
    Python,
    Cause(Cause),
}

impl Colour {
    /// The name of its variable in the styles, and its words in the legend.
    pub fn describe(self) -> (String, &'static str) {
        let (variable, words) = match self {
            Self::Compute => ("compute", "compute"),
            Self::Communication => ("communication", "communication"),
            Self::Copies => ("copies", "copies"),
            Self::Pass => ("pass", "passes, labels and commands"),
            Self::Step => ("step", "steps and frames"),
            Self::SlowStep => ("slow_step", "slow steps and stutters"),
            Self::Range => ("range", "ranges"),
            Self::Module => ("module", "modules"),
            Self::Operator => ("operator", "operators"),
            Self::Python => ("python", "Python"),
            Self::Cause(cause) => return (cause.name(), cause.label()),
        };
        (variable.into(), words)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Work(WorkName),
    /// That of a range, a mark or a span of Vulkan.
    Given(NameId),
    /// A function, and its file or socket.
    Call(NameId, NameId),
    Fixed(&'static str),
    /// Why a GPU was idle, and in which call or range.
    Idle(Cause, Option<PathSubject>),
    Subject(PathSubject),
    /// That of a step or a frame.
    Number(u64),
    /// Stands for all given names with this one's stem, where there is no room for each.
    Stem(NameId),
    /// Stands for the names for which there is no room at all.
    LeftOut,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub name: Name,
    pub colour: Colour,
    /// What kind of event it is, such as "kernel".
    pub noun: &'static str,
}

fn spell_subject(trace: &Trace, subject: PathSubject) -> String {
    match subject {
        PathSubject::Work(name) => name.text(trace),
        PathSubject::Call(name) => words::call(trace, name),
        PathSubject::Range(name) => Spelling::Stem.of(trace, name),
    }
}

impl Label {
    pub fn of_range(name: NameId, class: RangeClass) -> Self {
        let (colour, noun) = match class {
            RangeClass::Operator | RangeClass::Collective => (Colour::Operator, "operator"),
            RangeClass::Module => (Colour::Module, "module"),
            RangeClass::PythonFrame => (Colour::Python, "Python function"),
            RangeClass::Annotation
            | RangeClass::ProfilerStep
            | RangeClass::OptimizerStep
            | RangeClass::DataLoading
            | RangeClass::GarbageCollection
            | RangeClass::Checkpoint
            | RangeClass::Compiling => (Colour::Range, "range"),
        };
        Self { name: Name::Given(name), colour, noun }
    }

    pub fn of_path(kind: PathKind, subject: Option<PathSubject>) -> Self {
        let colour = match kind {
            PathKind::Compute => Colour::Compute,
            PathKind::Communication => Colour::Communication,
            PathKind::Copies => Colour::Copies,
            PathKind::Other(cause) => Colour::Cause(cause),
            PathKind::Unexplained => Colour::Cause(Cause::Unknown),
        };
        let name = subject.map_or(Name::Fixed(kind.label()), Name::Subject);
        Self { name, colour, noun: "part of the critical path" }
    }

    /// The whole name.
    pub fn text(self, trace: &Trace) -> String {
        match self.name {
            Name::Work(name) => name.text(trace),
            Name::Given(name) => Spelling::Mangled.of(trace, name),
            Name::Call(name, NameId::EMPTY) => words::call(trace, name),
            Name::Call(name, subject) => {
                format!("{} {}", words::call(trace, name), trace.names.text(subject))
            }
            Name::Fixed(text) => text.into(),
            Name::Idle(cause, None) => cause.label().into(),
            Name::Idle(cause, Some(subject)) => {
                format!("{}: {}", cause.label(), spell_subject(trace, subject))
            }
            Name::Subject(subject) => spell_subject(trace, subject),
            Name::Number(number) => format!("{} {number}", self.noun),
            Name::Stem(name) => format!("{}…", Spelling::Stem.of(trace, name)),
            Name::LeftOut => "(names left out)".into(),
        }
    }

    pub fn is_partial(self) -> bool {
        matches!(self.name, Name::Stem(_) | Name::LeftOut)
    }

    /// The kernel that it names. Kernels are shortened together, so that their bars can be told apart.
    pub fn kernel(self) -> Option<WorkName> {
        let (Name::Work(name) | Name::Subject(PathSubject::Work(name))) = self.name else { return None };
        matches!(name, WorkName::Kernel(_)).then_some(name)
    }

    /// What a bar has room for, if that is not the start of `text`.
    pub fn brief(self, text: &str) -> Option<String> {
        let brief = match self.colour {
            Colour::Python => python::spell_briefly(text),
            Colour::Operator => stem(text).into(),
            Colour::Module => text.strip_prefix(python::MODULE)?.into(),
            Colour::Copies => text.strip_prefix("[CUDA ")?.trim_end_matches(']').into(),
            Colour::Compute
            | Colour::Communication
            | Colour::Pass
            | Colour::Step
            | Colour::SlowStep
            | Colour::Range
            | Colour::Cause(_) => return None,
        };
        (brief != text).then_some(brief)
    }
}
