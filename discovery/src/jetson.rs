//! A Jetson's device nodes.

use core::ffi::CStr;

const CONTROL: [&CStr; 2] = [c"/dev/nvgpu/igpu0/ctrl", c"/dev/nvhost-ctrl-gpu"];
const PROFILING: [&CStr; 2] = [c"/dev/nvgpu/igpu0/prof", c"/dev/nvhost-prof-gpu"];

fn allows(nodes: [&CStr; 2], mode: i32) -> bool {
    // SAFETY: the call only reads the path.
    nodes.iter().any(|node| unsafe { libc::access(node.as_ptr(), mode) } == 0)
}

pub fn is_present() -> bool {
    allows(CONTROL, libc::F_OK)
}

pub fn may_use_gpu() -> bool {
    allows(CONTROL, libc::R_OK | libc::W_OK)
}

pub fn may_profile() -> bool {
    allows(PROFILING, libc::R_OK | libc::W_OK)
}
