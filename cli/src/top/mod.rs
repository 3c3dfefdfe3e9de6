//! `cutrace top`.

use anyhow::Result;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    pid: u32,
}

pub fn run(arguments: &Arguments, library: &[u8]) -> Result<()> {
    crate::attach::watch(arguments.pid, library)?.session.excerpt(std::time::Duration::from_secs(1)).map(drop)
}
