//! The names that we and torch.profiler give to Python's frames, and whose code they are.

/// torch.profiler takes the entries of `sys.path` off the front of a file's path. So these top-level names are all that
/// tells the standard library, and the packages that training and serving run through, from the user's own code.
const STANDARD: &str = "_collections_abc _weakrefset abc argparse ast asyncio base64 bisect codecs collections concurrent \
    contextlib contextvars copy copyreg csv ctypes dataclasses datetime dis encodings enum fnmatch functools genericpath glob \
    gzip hashlib heapq http importlib inspect io json linecache logging multiprocessing numbers operator os pathlib pickle \
    posixpath queue random re runpy selectors shutil signal socket ssl string subprocess tarfile tempfile textwrap threading \
    traceback typing unittest urllib uuid warnings weakref zipfile";
const PACKAGES: &str = "accelerate apex bitsandbytes click datasets deepspeed diffusers einops fbgemm_gpu flash_attn \
    flashinfer fsspec hydra jax lightning lightning_fabric megatron numpy omegaconf pandas peft PIL pyarrow pytorch_lightning \
    ray safetensors scipy sglang sympy tensorboard timm tokenizers torch torchaudio torchmetrics torchrec torchvision tqdm \
    transformer_engine transformers triton trl typing_extensions vllm wandb xformers";

pub const MODULE: &str = "nn.Module: ";

/// A function of Python code.
#[derive(Debug, PartialEq)]
pub struct Function<'a> {
    pub file: &'a str,
    pub line: u32,
    pub name: &'a str,
}

impl<'a> Function<'a> {
    /// From our `main (train.py:7)`, or torch.profiler's `train.py(7): main`. Its built-in functions and modules have other forms.
    pub fn parse(frame: &'a str) -> Option<Self> {
        let (name, (file, line)) = match frame.strip_suffix(')') {
            Some(ours) => {
                ours.split_once(" (").and_then(|(name, place)| Some((name, place.rsplit_once(':')?)))?
            }
            None => {
                frame.rsplit_once("): ").and_then(|(place, name)| Some((name, place.rsplit_once('(')?)))?
            }
        };
        Some(Self { file, line: line.parse().ok()?, name })
    }

    pub fn is_users_frame(frame: &'a str) -> bool {
        // Our frames have their whole paths. Only a script that is run by name can have a relative one.
        Self::parse(frame).is_some_and(|function| function.is_users(!frame.ends_with(')')))
    }

    fn is_users(&self, is_path_cut: bool) -> bool {
        let top = self.file.split(['/', '.']).next().filter(|_| is_path_cut).unwrap_or_default();
        let is_installed =
            ["site-packages/", "dist-packages/", "/lib/python3", "/lib64/python3", "torchinductor_"]
                .iter()
                .any(|part| self.file.contains(part));
        !is_installed
            && (!self.file.starts_with('<')
                || self.file == "<stdin>"
                || self.file.starts_with("<ipython-input"))
            && !STANDARD.split(' ').chain(PACKAGES.split(' ')).any(|name| name == top)
    }
}

/// [`spell`], with the file of a library named from its package on.
pub fn spell_briefly(frame: &str) -> String {
    let Some(Function { file, line, name }) = Function::parse(frame) else { return spell(frame) };
    let in_library =
        file.rsplit_once("-packages/").or_else(|| file.rsplit_once("/python3.")?.1.split_once('/'));
    format!("{name} ({}:{line})", in_library.map_or(file, |(_, rest)| rest))
}

/// Such as `main (train.py:7)`. A built-in function loses the address of its object, which differs from call to call.
pub fn spell(frame: &str) -> String {
    match (Function::parse(frame), frame.split_once(" at 0x")) {
        (Some(Function { file, line, name }), _) => format!("{name} ({file}:{line})"),
        (None, Some((built_in, _))) => format!("{built_in}>"),
        (None, None) => frame.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_the_users_unless_python_or_a_package_has_its_file() {
        let is_users = Function::is_users_frame;
        for frame in [
            "train.py(7): <module>",
            "/home/ada/my (old) job/data.py(12): load",
            "Data.load (/home/ada/my (old) job/data.py:12)",
            "main (datasets.py:3)",
            "<module> (<stdin>:1)",
            "torchtitan/train.py(1): main",
        ] {
            assert!(is_users(frame), "{frame}");
        }
        for frame in [
            "torch/nn/modules/linear.py(124): forward",
            "threading.py(359): wait",
            "/opt/env/lib/python3.11/site-packages/rare/core.py(3): run",
            "Queue.get (/usr/lib64/python3.9/queue.py:171)",
            "<frozen os>(808): getenv",
            "<built-in method item of Tensor object at 0x7f00>",
            "nn.Module: Linear_0",
        ] {
            assert!(!is_users(frame), "{frame}");
        }
    }
}
