//! Compiles guests, each once in a run of the tests.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use super::{Sandbox, repository, run};

pub const CUDA_13_HEADERS: &str = "cuda-13.0/nvidia/cu13/include";

pub fn dependency(path: &str) -> String {
    let path = repository("target/deps").join(path);
    assert!(path.exists(), "{} is missing; `make test` fetches it", path.display());
    path.into_os_string().into_string().unwrap()
}

/// The command that runs a script of the repository with the test clients installed.
pub fn python(script: &str) -> [String; 2] {
    [dependency("python/bin/python"), repository(script).to_str().unwrap().into()]
}

#[derive(Clone, Hash, PartialEq, Eq)]
pub struct Guest {
    sources: Vec<PathBuf>,
    name: String,
    flags: Vec<String>,
}

/// The path of a program built from one file of tests/guests.
pub fn guest(source: &str) -> String {
    Guest::new(source).build()
}

impl Guest {
    /// A relative path is taken from tests/guests.
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self::from_sources(vec![repository("tests/guests").join(source)])
    }

    pub fn from_sources(sources: Vec<PathBuf>) -> Self {
        Self { name: sources[0].file_stem().unwrap().to_str().unwrap().into(), sources, flags: Vec::new() }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn library(mut self, name: &str) -> Self {
        self.name = name.into();
        self.flags(&["-shared", "-fPIC", &format!("-Wl,-soname,{name}")])
    }

    pub fn linked_to(self, library: &str) -> Self {
        let directory = Path::new(library).parent().unwrap().display();
        self.flags(&["-Wl,--no-as-needed", library, &format!("-Wl,-rpath,{directory}")])
    }

    pub fn build(self) -> String {
        static BUILT: LazyLock<Mutex<HashMap<Guest, Arc<OnceLock<String>>>>> = LazyLock::new(Mutex::default);
        let built = Arc::clone(BUILT.lock().unwrap().entry(self.clone()).or_default());
        built.get_or_init(|| self.compile()).clone()
    }

    fn compile(&self) -> String {
        // tests/platforms/within sets these.
        let [prefix, platform_flags] = ["CUTRACE_TEST_COMPILERS", "CUTRACE_TEST_FLAGS"]
            .map(|name| std::env::var(name).unwrap_or_default());
        let mut hasher = DefaultHasher::new();
        (self, &platform_flags).hash(&mut hasher);
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("guests/{:x}", hasher.finish()));
        std::fs::create_dir_all(&directory).unwrap();
        let partial = directory.join(std::process::id().to_string());

        let is_c = self.sources[0].extension().unwrap() == "c";
        let mut compiler = Command::new(prefix + if is_c { "cc" } else { "c++" });
        compiler.args(platform_flags.split_whitespace());
        compiler.args(if is_c {
            ["-std=gnu11", "-D_GNU_SOURCE"]
        } else {
            ["-std=c++17", "-Wno-deprecated-declarations"]
        });
        compiler
            .args(["-O1", "-Wall", "-Werror", "-Wno-unused-result", "-pthread", "-o"])
            .arg(&partial)
            .args(&self.sources)
            .args(&self.flags);
        compiler.args([
            "-isystem",
            &dependency("nvtx/nvidia/cu13/include"),
            "-isystem",
            &dependency(CUDA_13_HEADERS),
            "-ldl",
        ]);
        let compiled = run(compiler);
        assert!(compiled.status.success(), "{}", compiled.stderr);

        let path = directory.join(&self.name);
        std::fs::rename(partial, &path).unwrap();
        path.into_os_string().into_string().unwrap()
    }
}

impl Sandbox {
    pub fn with_library_path(self, libraries: &[&str]) -> Self {
        let directories: Vec<&str> =
            libraries.iter().map(|library| library.rsplit_once('/').unwrap().0).collect();
        self.with("LD_LIBRARY_PATH", directories.join(":"))
    }
}
