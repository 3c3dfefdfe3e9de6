//! Finds a libcupti that suits the driver, without loading any other: the program may want that name later.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::session::CUPTI_VARIABLE;

use super::Refusal;
use crate::gpu::driver::{ask, call};
use crate::sys::symbols;

const IN_PYTHON_PACKAGES: [&str; 3] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib", "torch/lib"];
const IN_TOOLKITS: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
const SYSTEM: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64"];

const JETSON_NODES: [&core::ffi::CStr; 2] = [c"/dev/nvgpu/igpu0/ctrl", c"/dev/nvhost-ctrl-gpu"];
const JETSON_PROFILING_NODES: [&core::ffi::CStr; 2] = [c"/dev/nvgpu/igpu0/prof", c"/dev/nvhost-prof-gpu"];

pub struct Found {
    pub path: PathBuf,
    pub is_loaded: bool,
}

/// On a Jetson, CUPTI 13 crashes if it cannot open the profiling device.
pub fn check_access() -> Result<(), Refusal> {
    // SAFETY: the call only reads the path.
    let allows = |mode| move |node: &&core::ffi::CStr| unsafe { libc::access(node.as_ptr(), mode) } == 0;
    if JETSON_NODES.iter().any(allows(libc::F_OK))
        && !JETSON_PROFILING_NODES.iter().any(allows(libc::R_OK | libc::W_OK))
    {
        let text = "this user cannot open the Jetson's profiling device".into();
        return Err(Refusal { kind: NoticeKind::CuptiNotPermitted, value: 0, text });
    }
    Ok(())
}

pub fn find() -> Result<Found, Refusal> {
    let loaded: Vec<PathBuf> = symbols::search_loaded(|objects| {
        Some(objects.map(|object| OsStr::from_bytes(object.path().to_bytes()).into()).collect())
    })
    .unwrap_or_default();
    if let Some(path) = env::var_os(CUPTI_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from) {
        let path = newest_in(&path, u32::MAX).unwrap_or(path);
        return Ok(Found { is_loaded: loaded.contains(&path), path });
    }
    if let Some(path) = loaded.iter().find(|path| file_name(path).starts_with("libcupti")) {
        return Ok(Found { path: path.clone(), is_loaded: true });
    }
    // SAFETY: the call stores one number.
    let driver = unsafe { ask(|out| call!(cuDriverGetVersion(out => *mut u32))) }.unwrap_or(u32::MAX);
    let directories = directories(&loaded);
    let first_up_to = |major| directories.iter().find_map(|directory| newest_in(directory, major));
    if let Some(path) = first_up_to(driver / 1000) {
        return Ok(Found { path, is_loaded: false });
    }
    let refusal = match first_up_to(u32::MAX) {
        Some(too_new) => Refusal::about(NoticeKind::CuptiTooNew, &too_new),
        None => Refusal::about(NoticeKind::CuptiMissing, Path::new("")),
    };
    Err(Refusal { value: driver.into(), ..refusal })
}

/// The program's own Python environment comes first, since a framework that it imports later will use that one.
fn directories(loaded: &[PathBuf]) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_modules = loaded
        .iter()
        .filter_map(|path| path.ancestors().find(|folder| file_name(folder).ends_with("-packages")));
    let prefixes =
        python_prefixes().into_iter().chain(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable));
    let of_prefixes = (prefixes.flat_map(|prefix| entries(&prefix.join("lib"), "python3")))
        .flat_map(|python| ["site-packages", "dist-packages"].map(|packages| python.join(packages)));
    let mut packages: Vec<PathBuf> = of_modules.map(Path::to_owned).chain(of_prefixes).collect();
    packages.dedup();

    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let toolkits = toolkits
        .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from))
        .chain(entries(Path::new("/usr/local"), "cuda-"));
    let library_path = variable("LD_LIBRARY_PATH").unwrap_or_default();
    (packages.iter().flat_map(|packages| IN_PYTHON_PACKAGES.map(|inside| packages.join(inside))))
        .chain(env::split_paths(&library_path).filter(|directory| !directory.as_os_str().is_empty()))
        .chain(toolkits.flat_map(|toolkit| IN_TOOLKITS.map(|inside| toolkit.join(inside))))
        .chain(SYSTEM.map(PathBuf::from))
        .collect()
}

/// Where the running program, if it is Python, gets its packages: its environment, itself, the user, the system.
fn python_prefixes() -> Vec<PathBuf> {
    let Some(python) = env::current_exe().ok().filter(|program| file_name(program).starts_with("python"))
    else {
        return Vec::new();
    };
    // SAFETY: the kernel gives every program the path by which it was started, as a C string.
    let started_as = unsafe { core::ffi::CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    let programs = [Path::new(OsStr::from_bytes(started_as.to_bytes())), &python];
    let prefixes = programs.into_iter().filter_map(|program| Some(program.parent()?.join("..")));
    prefixes.chain(env::home_dir().map(|home| home.join(".local"))).chain(["/usr/local".into()]).collect()
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// In descending order.
fn entries(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut entries: Vec<PathBuf> = all.filter(|path| file_name(path).starts_with(prefix)).collect();
    entries.sort_by(|a, b| b.cmp(a));
    entries
}

/// Goes by names such as libcupti.so.11.8. Those such as libcupti.so.2025.3.1 do not tell their CUDA version.
fn newest_in(directory: &Path, highest_major: u32) -> Option<PathBuf> {
    entries(directory, "libcupti.so.").into_iter().find(|path| {
        let major = file_name(path).split('.').nth(2).and_then(|major| major.parse::<u32>().ok());
        major.is_some_and(|major| (10..=highest_major.min(99)).contains(&major))
    })
}
