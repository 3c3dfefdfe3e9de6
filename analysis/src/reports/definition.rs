//! What is known about a report before it runs.

use cutrace_model::{Kinds, Source};

use super::report::Report;
use crate::hardware::Hardware;

#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    /// What Nsight Systems called it before 2023.
    pub old_name: Option<&'static str>,
    pub title: &'static str,
    /// For `--help-reports`. A rule prints it, as its advice.
    pub about: &'static str,
    pub is_default: bool,
    /// Where to look for the reason if it comes out empty.
    pub source: Source,
    /// If it needs a rare kind of event: how to end "The trace does not contain" when it comes out empty.
    /// As a default, it is then left out without a word.
    pub lacking: Option<&'static str>,
    /// What may follow its name, after colons. One that ends with `=` takes a number.
    pub arguments: &'static [&'static str],
    /// It is shown only these.
    pub(super) kinds: Kinds,
    /// Whether it adds up events in any order, and needs a launch only for the range that `nvtx-name` asks for.
    pub(super) is_a_sum: bool,
    /// Unless this is set, it is shown no event of Vulkan.
    pub(super) takes_vulkan: bool,
    pub(super) start: fn(&[String]) -> Box<dyn Report>,
}

impl Definition {
    pub(crate) const fn new(
        name: &'static str,
        title: &'static str,
        source: Source,
        start: fn(&[String]) -> Box<dyn Report>,
    ) -> Self {
        Self {
            name,
            old_name: None,
            title,
            about: "",
            is_default: false,
            source,
            lacking: None,
            arguments: &[],
            kinds: Kinds::ALL,
            is_a_sum: false,
            takes_vulkan: false,
            start,
        }
    }

    pub(crate) const fn formerly(self, old_name: &'static str) -> Self {
        Self { old_name: Some(old_name), ..self }
    }

    pub(crate) const fn by_default(self) -> Self {
        Self { is_default: true, ..self }
    }

    pub(super) const fn ignoring_ranges(self) -> Self {
        Self { kinds: self.kinds.without(Kinds::RANGES), ..self }
    }

    pub(super) const fn ignoring_work(self) -> Self {
        Self { kinds: self.kinds.without(Kinds::GPU_WORK), ..self }
    }

    pub(super) const fn taking_only(self, kinds: Kinds) -> Self {
        Self { kinds, ..self }
    }

    pub(super) const fn summing(self, kinds: Kinds) -> Self {
        Self { kinds, is_a_sum: true, ..self }
    }

    pub(crate) const fn with_vulkan(self) -> Self {
        Self { takes_vulkan: true, ..self }
    }

    pub(crate) const fn taking(self, arguments: &'static [&'static str]) -> Self {
        Self { arguments, ..self }
    }

    pub(super) const fn lacking(self, data: &'static str) -> Self {
        Self { lacking: Some(data), ..self }
    }

    pub(crate) const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }
}

/// A report as it was asked for.
#[derive(Clone, Debug)]
pub struct Request {
    pub definition: &'static Definition,
    /// Its name or its old one.
    pub typed_name: String,
    pub arguments: Vec<String>,
    pub hardware: Hardware,
}

impl Request {
    pub fn plain(definition: &'static Definition) -> Self {
        Self {
            definition,
            typed_name: definition.name.into(),
            arguments: Vec::new(),
            hardware: Hardware::default(),
        }
    }
}
