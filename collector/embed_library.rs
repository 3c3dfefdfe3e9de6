//! Builds libtrace.so for the binary to embed. Cargo cannot depend on a cdylib, hence the nested build.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"));
    let target = variable("TARGET");
    let directory = PathBuf::from(variable("OUT_DIR")).join("library");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--package", "cutrace-injection", "--target", &target])
        .args(["--config", "profile.release.panic=\"abort\"", "--target-dir"])
        .arg(&directory)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_PROFILE_RELEASE_PANIC")
        .status()
        .expect("cargo should start");
    assert!(status.success(), "libtrace.so did not build");

    let library = directory.join(target).join("release/libtrace.so");
    println!("cargo::rustc-env=CUTRACE_EMBEDDED_LIBRARY={}", library.display());
    for source in ["ffi", "injection", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
}
