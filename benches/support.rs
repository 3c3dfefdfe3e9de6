//! What the benchmarks share.

use std::path::Path;
use std::process::Command;

pub fn run(command: &mut Command) -> String {
    let output = command.output().expect("the command should start");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The command that builds a file of benches/.
pub fn compile(source: &str, output: &Path) -> Command {
    let (root, mut compiler) = (Path::new(env!("CARGO_MANIFEST_DIR")), Command::new("cc"));
    compiler
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"])
        .arg(output)
        .arg(root.join("benches").join(source));
    compiler.arg("-isystem").arg(root.join("target/deps/nvtx/nvidia/cu13/include"));
    compiler
}

pub fn cutrace() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cutrace"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}
