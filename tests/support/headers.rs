//! Has the C++ compiler check claims about others' headers.

use std::collections::BTreeSet;

use super::build::dependency;
use super::{Ran, repository, run_with_input};

pub struct Headers {
    prelude: String,
    includes: Vec<String>,
}

impl Headers {
    /// A word of `headers` without a dot is a macro to define.
    pub fn new(headers: &str, includes: &[&str]) -> Self {
        let mut prelude: String = headers
            .split_whitespace()
            .map(|header| {
                if header.contains('.') {
                    format!("#include <{header}>\n")
                } else {
                    format!("#define {header}\n")
                }
            })
            .collect();
        if headers == "cuda.h" {
            // This declares every version and flavour of each function.
            prelude.insert_str(0, "#define __CUDA_API_VERSION_INTERNAL\n");
        }
        Self {
            prelude,
            includes: includes.iter().map(|path| format!("-isystem{}", dependency(path))).collect(),
        }
    }

    pub fn compile(&self, stage: &str, code: &str) -> Ran {
        let mut compiler = std::process::Command::new("c++");
        compiler.args(["-std=c++17", "-w", "-O1", "-D_FORTIFY_SOURCE=2", "-xc++", stage, "-"]);
        compiler.args(&self.includes).arg("-include").arg(repository("tests/guests/signature.h"));
        run_with_input(compiler, &format!("{}{code}", self.prelude))
    }

    #[track_caller]
    pub fn check(&self, code: &str) {
        let compiled = self.compile("-fsyntax-only", code);
        assert!(compiled.status.success(), "{}", compiled.stderr);
    }

    pub fn identifiers(&self) -> BTreeSet<String> {
        self.compile("-E", "")
            .succeeded()
            .stdout
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .map(String::from)
            .collect()
    }
}

pub fn equalities(numbers: &[(&str, u64)]) -> String {
    numbers.iter().map(|(name, number)| format!("static_assert(({name}) == {number}u);\n")).collect()
}

macro_rules! layouts {
    ($($ours:ty = $theirs:ident { $($($field:ident).+ = $member:literal),* })*) => {
        [$($(format!("static_assert(offsetof({}, {}) == {});\n", stringify!($theirs), $member, std::mem::offset_of!($ours, $($field).+)),)*)*].concat()
    };
}
pub(crate) use layouts;
