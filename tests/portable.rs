//! The tests that need conda-forge. Here is what `make dist` builds, installed outside the checkout; aarch64 runs under qemu.

mod library_headers;
// This binary needs only some of the helpers.
#[expect(unused)]
mod support;

use std::collections::BTreeSet;

use cutrace_ffi::calls::CUDA_NAMES;
use support::board::Board;
use support::build::dependency;
use support::*;

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
const DPKG: &str = "mkdir -p root/var/lib/dpkg; PATH=$PATH:/usr/sbin:/sbin
    dpkg --root=root --log=log --force-depends --force-architecture";

fn built(name: &str) -> String {
    repository("target/dist-quick").join(name).display().to_string()
}

fn arm_root() -> String {
    dependency("cross/aarch64-conda-linux-gnu/sysroot")
}

/// Runs a script in a namespace in which programs of both architectures run, after building `./ranges` for one.
fn shell(sandbox: &Sandbox, architecture: &str, script: &str) -> Ran {
    let (compiler, headers) = (
        dependency(&format!("cross/bin/{architecture}-conda-linux-gnu-cc")),
        dependency("nvtx/nvidia/cu13/include"),
    );
    let source = repository("tests/guests/ranges.c");
    let script =
        format!("{compiler} -isystem {headers} -o ranges {} -pthread -ldl\n{script}", source.display());
    let mut command = sandbox.command(&[repository("tests/platforms/with-qemu")]);
    command
        .args(["bash", "-ec", &script])
        .env("QEMU_LD_PREFIX", arm_root())
        .env("XDG_CACHE_HOME", sandbox.path("cache"));
    run(command).succeeded()
}

#[test]
fn each_package_installs_and_records_both_ways_with_its_own_library() {
    for (architecture, debian) in ARCHITECTURES.into_iter().zip(["amd64", "arm64"]) {
        let (dist, pip) = (built(""), dependency("python/bin/pip"));
        let tar = format!(
            "mkdir -p root/usr; tar -xf {dist}/cutrace-*-{architecture}.tar.gz --strip-components=1 -C root/usr"
        );
        let wheel = format!(
            "_PYTHON_HOST_PLATFORM=linux-{architecture} {pip} install --no-index --find-links {dist} --prefix root/usr cutrace"
        );
        let deb = format!("{DPKG} --install {dist}/cutrace_*_{debian}.deb");
        for (install, lib) in [(tar, "root/usr/lib"), (deb, "root/usr/lib/cutrace"), (wheel, "root/usr/lib")]
        {
            let sandbox = Sandbox::new();
            let script = format!(
                "{install}
                root/usr/bin/cutrace profile -o launched ./ranges step 3
                CUTRACE_OPTIONS='-o preloaded' LD_LIBRARY_PATH={lib} LD_PRELOAD=libtrace.so ./ranges step 3
                test $(root/usr/bin/cutrace lib-path) = $PWD/{lib}/libtrace.so
                cd root/usr; test -f include/cutrace.h -a -f share/bash-completion/completions/cutrace
                zgrep -q remote share/man/man1/cutrace-profile.1*"
            );
            shell(&sandbox, architecture, &script);
            ["launched", "preloaded"]
                .iter()
                .for_each(|name| sandbox.recorded(name).assert_counts("nvtx_sum", &[(":step", 3)]));
        }
    }
}

#[test]
fn the_wheels_package_finds_its_command_however_pip_has_installed_it() {
    let (python, trace) =
        (build::dependency("python/bin/python"), repository("tests/fixtures/scenes/sleeping.cutrace"));
    for (place, packages) in
        [("--target packages", "packages"), ("--prefix root", "$(echo root/lib/*/site-packages)")]
    {
        let script = format!(
            "{python} -m pip install --quiet --no-index --find-links {} {place} cutrace
            test -f {packages}/cutrace/py.typed
            PYTHONPATH={packages} {python} -c 'import cutrace; assert cutrace.open(\"{}\").kernels().num_rows == 48'",
            repository("target/dist-quick").display(),
            trace.display()
        );
        shell(&Sandbox::new(), "x86_64", &script);
    }
}

#[test]
fn the_deb_installs_beside_another_libtrace_and_the_loader_finds_ours() {
    let script = format!(
        "mkdir -p other/DEBIAN other/usr/lib; echo | cc -shared -xc -o other/usr/lib/libtrace.so -
        printf 'Package: libtrace3-dev\\nVersion: 3\\nArchitecture: amd64\\nMaintainer: -\\nDescription: -\\n' > other/DEBIAN/control
        dpkg-deb --build other > log
        {DPKG} --install other.deb {}/cutrace_*_amd64.deb > log
        grep -q '^License: Expat or Apache-2.0' root/usr/share/doc/cutrace/copyright
        echo 'include /etc/ld.so.conf.d/*.conf' > root/etc/ld.so.conf; ldconfig -r root
        ldconfig -r root -p | grep -m 1 libtrace.so",
        built("")
    );
    assert_contains(&shell(&Sandbox::new(), "x86_64", &script).stdout, "=> /usr/lib/cutrace/libtrace.so");
}

#[test]
fn nothing_but_glibc_2_17_is_needed() {
    let glibc = ["libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "ld-linux"];
    for file in
        ARCHITECTURES.iter().flat_map(|name| [format!("cutrace-{name}"), format!("libtrace-{name}.so")])
    {
        let about =
            run(Sandbox::new().command(&["readelf", "-W", "--dynamic", "--version-info", &built(&file)]))
                .succeeded()
                .stdout;
        let needed: Vec<&str> = about.lines().filter(|line| line.contains("(NEEDED)")).collect();
        assert!(
            !needed.is_empty() && needed.iter().all(|line| glibc.iter().any(|name| line.contains(name))),
            "{file}: {needed:?}"
        );
        let minor = |rest: &str| {
            rest.split(|letter: char| !letter.is_ascii_digit()).next().unwrap().parse::<u32>().unwrap()
        };
        assert!(about.split("Name: GLIBC_2.").skip(1).map(minor).max().unwrap() <= 17, "{file}");
        assert!(!about.contains("PATH)"), "{file} has a run path");
    }
}

#[test]
fn the_library_exports_only_its_hooks_and_its_interface() {
    let listed = |file: &str| -> BTreeSet<String> {
        let names =
            run(Sandbox::new().command(&["nm", "-D", "--defined-only", "-j", file])).succeeded().stdout;
        names.lines().map(|name| name.split('@').next().unwrap().into()).collect()
    };
    let glibc = listed(&dependency("glibc-2.39/x86_64-conda-linux-gnu/sysroot/lib64/libc.so.6"));
    let interface = [
        "cutrace_",
        "__cutrace_",
        "cuGetProcAddress",
        "cupti",
        "InitializeInjectionNvtx",
        "__asan_default_options",
        "__gmon_start__",
    ];
    for architecture in ARCHITECTURES {
        let mut exported = listed(&built(&format!("libtrace-{architecture}.so")));
        assert!(CUDA_NAMES.iter().chain(&["cutrace_start", "read"]).all(|name| exported.remove(*name)));
        exported
            .retain(|name| !glibc.contains(name) && !interface.iter().any(|start| name.starts_with(start)));
        assert_eq!(exported, BTreeSet::new());
    }
}

#[test]
fn a_trace_from_x86_64_reads_alike_on_aarch64() {
    let run = Recorded::fixture("merged-1");
    for command in ["stats -f csv", "analyze -f json", "export -t jsonlines -o -"] {
        let on_arm = shell(
            &run.sandbox,
            "aarch64",
            &format!("{} {command} report1.cutrace", built("cutrace-aarch64")),
        );
        assert_eq!(on_arm.stdout, run.read(command).stdout);
    }
}

#[test]
fn a_board_of_the_other_architecture_gets_its_own_build() {
    let qemu = repository("tests/platforms/with-qemu");
    let board = Board::start(&format!(
        "ForceCommand QEMU_LD_PREFIX={} {} sh -c \"$SSH_ORIGINAL_COMMAND\"",
        arm_root(),
        qemu.display()
    ));
    board.home.add_script("uname", "[ $1 = -s ] && echo Linux || echo aarch64");
    shell(&board.home, "aarch64", "");
    let (desk, place) = (board.desk(), format!("board:{}", board.home.path("").display()));
    run(desk.command(&[&built("cutrace-x86_64"), "profile", "--remote", &place, "./ranges", "step", "3"]))
        .succeeded();
    let run = desk.recorded("report1");
    assert_contains(&run.info("Recorded"), "(aarch64)");
    run.assert_counts("nvtx_sum", &[(":step", 3)]);
}
