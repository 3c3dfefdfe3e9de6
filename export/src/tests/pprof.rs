//! The export for pprof.

use std::io::Read;

use prost::Message;

use super::traces::one_process;
use crate::ExportType;
use crate::pprof::Profile;

#[test]
fn each_stack_has_its_samples_its_host_time_its_gpu_time_and_its_idle_time() {
    let (mut builder, main) = one_process();
    for start in [0, 5_000_000] {
        builder.range(main, &format!("update {start}"), start..start + 5_000_000);
        let call = builder.cuda_call(main, "cuLaunchKernel", start..start + 10);
        builder.kernel(call, "void ops::gemm<4>(float*)", start + 10..start + 2_000_000);
        builder.os_call(main, "read", "/data", start + 2_000_000..start + 5_000_000);
    }
    let stack = builder.stack("libc.so.6", &["parse", "main"]);
    builder.instant(main, 7, cutrace_model::Detail::Sample { stack, cpu: 0 });
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    ExportType::Pprof.stream(&builder.build(), &std::env::temp_dir(), &mut packed).unwrap();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();

    let profile = Profile::decode(&bytes[..]).unwrap();
    let text = |id: u64| &profile.strings[id as usize][..];
    let name_of = |&location: &u64| {
        let line = &profile.locations.iter().find(|own| own.id == location).unwrap().lines[0];
        text(profile.functions.iter().find(|function| function.id == line.function).unwrap().name)
    };
    let shown = |sample: &crate::pprof::Sample| {
        format!("{:?} {:?}", sample.locations.iter().map(name_of).collect::<Vec<_>>(), sample.values)
    };
    assert_eq!(
        profile.samples.iter().map(shown).collect::<Vec<_>>(),
        [
            r#"["update"] [0, 10000000, 0, 0]"#,
            r#"["gemm", "update"] [0, 0, 3999980, 0]"#,
            r#"["read", "update"] [0, 0, 0, 3000000]"#,
            r#"["cuLaunchKernel", "update"] [0, 0, 0, 10]"#,
            r#"["parse", "main"] [1, 0, 0, 0]"#,
        ]
    );
    assert_eq!((text(0), text(profile.default_value_type)), ("", "gpu"));
}
