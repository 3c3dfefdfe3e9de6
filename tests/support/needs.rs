//! What some tests need beyond Rust, a C and C++ compiler and Python. Without it they skip, and say so.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::build::dependency;
use super::{Sandbox, guest, repository, run};

/// Set by .ci/run, which installs everything. A missing need then fails its test.
const NO_SKIPS: &str = "CUTRACE_TEST_NO_SKIPS";

#[derive(Clone, Copy)]
pub enum Need {
    Allocators,
    Chromium,
    Firefox,
    Git,
    Glmark2,
    LockedMemory,
    Mesa,
    Musl,
    OpenMpi,
    PerfEvents,
    Prometheus,
    Ptrace,
    PythonClients,
    Root,
    Setuid,
    Sshd,
    Unwinders,
    UserNamespaces,
    Vulkan,
    Xvfb,
    ZlibAndOpenssl,
}

/// Ends the test here if the machine lacks one of these [`Need`]s.
macro_rules! skip_without {
    ($($need:ident),+) => {
        if $($crate::support::needs::Need::$need.is_missing())||+ {
            return;
        }
    };
}
pub(crate) use skip_without;

impl Need {
    fn is_met(self) -> bool {
        match self {
            Self::Allocators => has_library("libjemalloc.so.2") && has_library("libtcmalloc_minimal.so.4"),
            Self::Chromium => has_program("chromium"),
            Self::Firefox => {
                (has_program("firefox-esr") || has_program("firefox")) && Self::PythonClients.is_met()
            }
            Self::Git => has_program("git"),
            Self::Glmark2 => has_program("glmark2"),
            Self::LockedMemory => succeeds("ulimit -l 8192"),
            Self::Mesa => has_library("libEGL.so.1") && has_library("libEGL_mesa.so.0"),
            Self::Musl => has_program("musl-gcc"),
            Self::OpenMpi => has_program("mpirun") && has_library("libmpi.so.40"),
            // From a user namespace, because root may have rights that the tests give up.
            Self::PerfEvents => succeeds(&format!("unshare -Ur {}", guest("has_perf.c"))),
            Self::Prometheus => has_program("prometheus") && has_program("promtool"),
            Self::Ptrace => {
                let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
                Self::Root.is_met() || yama.is_err() || yama.is_ok_and(|scope| scope.trim() == "0")
            }
            Self::PythonClients => Path::new(&dependency("python/bin")).join("nsys-ai").exists(),
            Self::Root => rustix::process::geteuid().is_root(),
            Self::Setuid => !rustix::thread::no_new_privs().unwrap(),
            Self::Sshd => has_program("ssh-keygen") && Path::new("/usr/sbin/sshd").exists(),
            Self::Unwinders => has_library("libunwind.so.1") && has_library("libunwind.so.8"),
            Self::UserNamespaces => succeeds("unshare -Urmnpf --mount-proc true"),
            Self::Vulkan => {
                let files = [super::vulkan::VALIDATION_LAYER, "/usr/include/vulkan/vk_layer.h"];
                has_program("glslangValidator")
                    && super::vulkan::lavapipe().exists()
                    && files.iter().all(|file| Path::new(file).exists())
            }
            Self::Xvfb => {
                has_program("Xvfb") && has_program("vkcube") && Path::new("/usr/include/xcb/xcb.h").exists()
            }
            Self::ZlibAndOpenssl => succeeds("cc -E -include zlib.h -include openssl/evp.h -xc /dev/null"),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Allocators => "jemalloc and tcmalloc (libjemalloc2, libtcmalloc-minimal4)",
            Self::Chromium => "chromium on PATH",
            Self::Firefox => "Firefox on PATH (firefox-esr), and Python 3.11 or later",
            Self::Git => "git on PATH",
            Self::Glmark2 => "glmark2 on PATH (glmark2-x11)",
            Self::LockedMemory => "the right to lock 8 MiB of memory (`ulimit -l 8192`)",
            Self::Mesa => "Mesa's EGL (libegl1, libegl-mesa0, libgl1-mesa-dri)",
            Self::Musl => "musl-gcc on PATH (musl-tools)",
            Self::OpenMpi => "Open MPI (openmpi-bin)",
            Self::PerfEvents => "perf events in a user namespace (kernel.perf_event_paranoid of 2 or less)",
            Self::Prometheus => "prometheus and promtool on PATH (prometheus)",
            Self::Ptrace => "root, or a kernel.yama.ptrace_scope of 0",
            Self::PythonClients => {
                "Python 3.11 or later, for numba-cuda, cuda-bindings, DuckDB, pandas, nsys-ai and wgpu"
            }
            Self::Root => "root",
            Self::Setuid => "setuid programs, which no_new_privs switches off",
            Self::Sshd => "ssh and sshd (openssh-client, openssh-server)",
            Self::UserNamespaces => "user namespaces, in which `unshare -Urmnpf --mount-proc` works",
            Self::Vulkan => {
                "lavapipe and Vulkan's tools (mesa-vulkan-drivers, vulkan-validationlayers, libvulkan-dev, glslang-tools)"
            }
            Self::Xvfb => "Xvfb, vkcube and the headers of XCB (xvfb, vulkan-tools, libxcb1-dev)",
            Self::Unwinders => "LLVM's unwinder and libunwind (libc++1, libunwind8)",
            Self::ZlibAndOpenssl => "the headers of zlib and OpenSSL (zlib1g-dev, libssl-dev)",
        }
    }

    /// Also says so, or under .ci/run fails the test.
    #[track_caller]
    pub fn is_missing(self) -> bool {
        if self.is_met() {
            return false;
        }
        let description = self.description();
        assert!(std::env::var_os(NO_SKIPS).is_none(), "this test needs {description}, and {NO_SKIPS} is set");
        announce_skip(description);
        true
    }
}

fn succeeds(script: &str) -> bool {
    run(Sandbox::new().command(&["sh", "-c", script])).status.success()
}

fn has_program(name: &str) -> bool {
    succeeds(&format!("command -v {name}"))
}

fn has_library(name: &str) -> bool {
    succeeds(&format!("/sbin/ldconfig -p | grep -qF {name}"))
}

/// Writes past the test harness, which hides what a passing test prints.
fn announce_skip(need: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr().write_all(format!("\nSKIPPED: {test} needs {need}\n").as_bytes()).unwrap();
}

/// A file of ../shared, which is not part of the repository. So even .ci/run may skip a test of it.
pub fn shared_file(name: &str) -> Option<PathBuf> {
    let path = repository("../shared").join(name);
    if !path.exists() {
        announce_skip(&format!("../shared/{name}, which is not part of this repository"));
        return None;
    }
    Some(path)
}

/// A real two-GPU PyTorch run, exported by Nsight Systems.
pub fn sample() -> Option<PathBuf> {
    shared_file("data/h100-2gpu.sqlite")
}
